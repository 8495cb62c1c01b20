"""What Slicer has logged: its error log gets the messages of Python, VTK, ITK and Qt alike."""

import ctk
import slicer

from Testing.harness.problems import HARMLESS

THUMBNAIL_RACE = "libpng error: Read Error"
"""Now and then, when the DICOM module opens and draws its thumbnails."""
DCMTK_PREFIXES = ("W: ", "E: ")
"""Only the DICOM module uses DCMTK, which complains of stray files and of pixels that it skips while indexing."""


class Log:
    """Errors of any origin, and VTK's warnings, since this object was made."""

    def __init__(self):
        self._model = slicer.app.errorLogModel()
        self._problems = []
        self._model.connect(
            "entryAdded(QDateTime,QString,ctkErrorLogLevel::LogLevel,QString,ctkErrorLogContext,QString)", self._add
        )

    def _add(self, when, thread, level, origin, context, text):
        if origin == "Stream" and text.startswith(DCMTK_PREFIXES):
            return
        least = ctk.ctkErrorLogLevel.Warning if origin == "VTK" else ctk.ctkErrorLogLevel.Error
        if level >= least and text.strip() and not any(message in text for message in (*HARMLESS, THUMBNAIL_RACE)):
            self._problems.append(f"[{origin}] {text}")

    def take(self):
        """Return the problems seen since the last call."""
        taken, self._problems = self._problems, []
        return taken

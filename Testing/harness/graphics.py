"""Whether this machine can run Qt and render, found out without risking a crash."""

import ctypes.util
import os
import sys

PACKAGES = "libgl1 libosmesa6 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon0 fonts-dejavu-core"


def prepare():
    """Select off-screen Qt and software rendering. Return what is missing, or an empty string."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    if sys.platform != "linux":
        return ""
    os.environ["VTK_DEFAULT_OPENGL_WINDOW"] = "vtkOSOpenGLRenderWindow"
    libraries = ("GL", "OSMesa", "glib-2.0", "fontconfig", "dbus-1", "xkbcommon")
    missing = [f"lib{name}" for name in libraries if not ctypes.util.find_library(name)]
    return f"Panel tests need {', '.join(missing)}. On Debian or Ubuntu, install: {PACKAGES}" if missing else ""

"""A column of numbered steps that always shows what the scene holds."""

from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer
from slicer.util import VTKObservationMixin

from LVCommon.panel.form import Form
from LVCommon.panel.jobs import progressDialog, showingErrors
from LVCommon.progress import Progress


class Panel(VTKObservationMixin):
    """Base of both module panels. It keeps no state: every control is redrawn from `logic.state` and the scene.

    A subclass adds its steps in its constructor, and may extend `refresh`, `enter` and `exit`. The node selectors do
    not offer the nodes in `outputRoles`.
    """

    def __init__(self, layout: Any, logic: Any, outputRoles: Sequence[str] = ()) -> None:
        VTKObservationMixin.__init__(self)
        self.logic, self.outputRoles = logic, outputRoles
        self.updaters: list[Callable[[], None]] = []
        self._busy = self._entered = False
        self._stepBoxes: list[Any] = []
        self._watched: dict[str, tuple[Any, list[int]]] = {}
        self._column = qt.QVBoxLayout()
        layout.addLayout(self._column)
        layout.addStretch(1)
        # Scene events come in bursts, and in the middle of changes: redraw once, afterwards.
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = 0
        self._timer.connect("timeout()", self._refreshIfIdle)

    def addForm(self) -> Form:
        """Add controls that belong to no step."""
        form = Form(self)
        self._column.addWidget(form.widget)
        return form

    def addStep(self, title: str, missing: Callable[[], str] = str) -> Form:
        """Add the next numbered step. While `missing` returns a sentence, the step shows it and is disabled."""
        box = ctk.ctkCollapsibleButton()
        self._stepBoxes.append(box)
        box.text = f"{len(self._stepBoxes)}. {title}"
        self._column.addWidget(box)
        hint, form, inside = Form(self), Form(self), qt.QVBoxLayout(box)
        inside.setSpacing(0)
        inside.addWidget(hint.widget)
        inside.addWidget(form.widget)
        hint.label(lambda: f"<i>{sentence}</i>" if (sentence := missing()) else "")
        self.updaters.append(lambda: form.widget.setEnabled(not missing()))
        return form

    def foldSteps(self, count: int) -> None:
        """Fold the first `count` steps, to bring the later ones into sight, and unfold the rest."""
        for index, box in enumerate(self._stepBoxes):
            box.collapsed = index < count

    def act(self, action: Callable[[], object]) -> None:
        """Do something for the user, showing any error. Ignored while the panel is working or redrawing itself."""
        if self._busy:
            return
        self._busy = True
        try:
            with showingErrors():
                action()
        finally:
            self._busy = False
            self.requestRefresh()

    def withProgress(self, title: str, job: Callable[[Progress], Any]) -> Any:
        """From inside an action, run a long job behind a progress dialog and return its result."""
        with progressDialog(title) as progress:
            return job(progress)

    def actSoon(self, action: Callable[[], object]) -> None:
        """From a node's observer, act once the node has finished what it is doing."""
        if not self._busy:
            qt.QTimer.singleShot(0, lambda: self.act(action))

    def watch(self, name: str, node: Any, handlers: dict[int | str, Callable[..., None]]) -> None:
        """Observe events of the node that now goes by this name, instead of the last one. Call it from `refresh`."""
        previous, tags = self._watched.get(name, (None, []))
        if node is not previous:
            for tag in tags:
                previous.RemoveObserver(tag)
            self._watched[name] = node, [node.AddObserver(*pair) for pair in handlers.items()] if node else []

    def requestRefresh(self, *event: Any) -> None:
        """Redraw soon. Usable as an observer."""
        if self._entered:
            self._timer.start()

    def _refreshIfIdle(self) -> None:
        if self._busy or slicer.mrmlScene.IsBatchProcessing():
            return
        self._busy = True
        try:
            with showingErrors():
                self.refresh()
        finally:
            self._busy = False

    def refresh(self) -> None:
        """Redraw every control."""
        node = self.logic.state.parameter_node
        self.watch("state", node, {"ModifiedEvent": self.requestRefresh})
        for update in self.updaters:
            update()

    def enter(self) -> None:
        """Start following the scene."""
        if self._entered:
            return
        self._entered = True
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.requestRefresh)
        interaction = scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
        self.addObserver(interaction, interaction.InteractionModeChangedEvent, self.requestRefresh)
        self._refreshIfIdle()

    def exit(self) -> None:
        """Stop following the scene, so that other modules pay nothing for this one."""
        self._entered = False
        self._timer.stop()
        self.removeObservers()
        for name in list(self._watched):
            self.watch(name, None, {})

    def cleanup(self) -> None:
        """Let go of everything, before a reload or at shutdown."""
        self.exit()

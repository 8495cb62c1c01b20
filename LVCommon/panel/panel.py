"""A column of numbered steps that always shows what the scene holds."""

from collections.abc import Callable, Sequence
from typing import Any

import ctk
import qt
import slicer
from slicer.util import VTKObservationMixin

from LVCommon.panel import window
from LVCommon.panel.form import Form
from LVCommon.panel.jobs import progressDialog, showingErrors
from LVCommon.progress import Progress
from LVCommon.scene.folders import bring_to_front, is_in_front
from LVCommon.scene.views import slice_view_of


class Panel(VTKObservationMixin):
    """Base of both module panels. It keeps no state: every control is redrawn from `logic.state` and the scene.

    A subclass adds its steps in its constructor, and may extend `refresh`, `enter`, `exit` and `showWork`. The node
    selectors do not offer the nodes in `outputRoles`.
    """

    def __init__(self, layout: Any, logic: Any, outputRoles: Sequence[str] = ()) -> None:
        VTKObservationMixin.__init__(self)
        self.logic, self.outputRoles = logic, outputRoles
        self.updaters: list[Callable[[], None]] = []
        self.browsers: list[Callable[[], Any]] = []
        self.headlines: list[Any] = []
        self._busy = self._entered = self._hasNewLayout = self._mayBeBehind = self._hasImported = False
        # The panel may be opened on a scene that has a result already.
        self._scrollTargets = self.headlines
        self._parts: list[Any] = []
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
        # The scene may be closed or opened while another module is showing.
        scene = slicer.mrmlScene
        handlers = {scene.EndCloseEvent: self.showFirstSteps, scene.EndImportEvent: self._onImport}
        self._sceneTags = [scene.AddObserver(*pair) for pair in handlers.items()]

    def addForm(self) -> Form:
        """Add controls that belong to no step."""
        form = Form(self)
        self._add(form.widget)
        return form

    def addStep(self, title: str, missing: Callable[[], str] = str) -> Form:
        """Add the next numbered step. While `missing` returns a sentence, the step shows it and is disabled."""
        box = ctk.ctkCollapsibleButton()
        self._stepBoxes.append(box)
        box.text = f"{len(self._stepBoxes)}. {title}"
        self._add(box)
        hint, form, inside = Form(self), Form(self), qt.QVBoxLayout(box)
        inside.setSpacing(0)
        inside.addWidget(hint.widget)
        inside.addWidget(form.widget)
        hint.label(lambda: f"<i>{sentence}</i>" if (sentence := missing()) else "")
        self.updaters.append(lambda: form.widget.setEnabled(not missing()))
        return form

    def _add(self, widget: Any) -> None:
        self._parts.append(widget)
        self._column.addWidget(widget)

    def foldSteps(self, count: int) -> None:
        """Fold the first `count` steps, to bring the later ones into sight, and unfold the rest."""
        for index, box in enumerate(self._stepBoxes):
            box.collapsed = index < count

    def showFirstSteps(self, *event: Any) -> None:
        """Unfold every step and scroll to the top, where work starts. Usable as an observer."""
        self.foldSteps(0)
        self._scrollTargets = self._parts[:1]

    def showHeadlines(self) -> None:
        """Scroll to the main numbers, once they are drawn."""
        self._scrollTargets = self.headlines

    def showWork(self) -> None:
        """Turn the views to whatever this module has in the scene."""

    def _comeForward(self) -> None:
        """Take over the views and the sequence toolbar if the other module had them, or an added scene took them."""
        state, hasImported, self._hasImported = self.logic.state, self._hasImported, False
        images = [node for node in state.nodes_under(*state.roles()) if node.IsA("vtkMRMLVolumeNode")]
        if not is_in_front(state.module_name) or (hasImported and images and not any(map(slice_view_of, images))):
            bring_to_front(state.module_name)
            self.showWork()
            self.showHeadlines()
            window.showInToolBar(next(filter(None, (browser() for browser in self.browsers)), None))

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
                if self._mayBeBehind:
                    self._mayBeBehind = False
                    self._comeForward()
                self.refresh()
        finally:
            self._busy = False
        self._followLayouts()

    def _followLayouts(self) -> None:
        """Do what needs the widgets to have their new sizes."""
        targets, hasNewLayout = self._scrollTargets, self._hasNewLayout
        self._scrollTargets, self._hasNewLayout = [], False
        if targets or hasNewLayout:
            window.waitForLayouts()
        for target in targets:
            if target.visible:
                window.scrollTo(target)
        if hasNewLayout:
            window.redrawViews()

    def _onLayout(self, *event: Any) -> None:
        self._hasNewLayout = True
        self.requestRefresh()

    def _onImport(self, *event: Any) -> None:
        self._hasImported = self._mayBeBehind = self._hasNewLayout = True
        self.showHeadlines()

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
        if layout := scene.GetFirstNodeByClass("vtkMRMLLayoutNode"):
            self.addObserver(layout, "ModifiedEvent", self._onLayout)
        window.letSliceViewsShrink()
        self._mayBeBehind = True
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
        for tag in self._sceneTags:
            slicer.mrmlScene.RemoveObserver(tag)

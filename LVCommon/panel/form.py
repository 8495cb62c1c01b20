"""Rows of controls, each tied to a setting of the module's state or to a function."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from LVCommon.panel.jobs import askForFile

if TYPE_CHECKING:
    from LVCommon.panel.panel import Panel

Action = Callable[[], object]
Condition = Callable[[], object]

LABEL_WIDTH = 110


def always() -> bool:
    """The condition of a control that is never disabled."""
    return True


@dataclass(frozen=True)
class Button:
    """A push button. With `checked` it stays down while that holds, as for placing points."""

    text: str
    tooltip: str
    action: Action
    enabled: Condition = always
    checked: Condition | None = None


class Form:
    """Label and field rows. After the user edits a setting, its `changed` action runs, if it has one."""

    def __init__(self, panel: "Panel") -> None:
        self._panel, self._state = panel, panel.logic.state
        self.widget = qt.QWidget()
        # Not a QFormLayout: that leaves gaps for hidden rows, and clips wrapped text.
        self._rows = qt.QVBoxLayout(self.widget)
        self._rows.setContentsMargins(0, 0, 0, 0)

    def section(self, visible: Condition) -> "Form":
        """Rows that show only while a condition holds."""
        form = Form(self._panel)
        self._rows.addWidget(form.widget)
        self._panel.updaters.append(lambda: form.widget.setVisible(bool(visible())))
        return form

    def folded(self, title: str = "") -> "Form":
        """Rows that are folded away at first, by default under "Advanced"."""
        box, form = ctk.ctkCollapsibleGroupBox(), Form(self._panel)
        box.title = title or _("Advanced")
        self._rows.addWidget(box)
        qt.QVBoxLayout(box).addWidget(form.widget)
        box.collapsed = True
        return form

    def label(self, text: Callable[[], str]) -> None:
        """Wrapped rich text, hidden while empty. Escape whatever comes from files or node names."""
        label = qt.QLabel()
        label.wordWrap = True
        label.textFormat = qt.Qt.RichText
        self._rows.addWidget(label)

        def update() -> None:
            label.text = text()
            label.visible = bool(label.text)

        self._panel.updaters.append(update)

    def picture(self, svg: Callable[[], str]) -> None:
        """An SVG drawing at its own size, hidden while the text is empty."""
        label, shown = qt.QLabel(), ""
        label.alignment = qt.Qt.AlignCenter
        label.styleSheet = "background: white"  # The drawings' dark text would vanish in Slicer's dark theme.
        self._rows.addWidget(label)

        def update() -> None:
            nonlocal shown
            drawing = svg()
            if drawing and drawing != shown:
                # A new path each time, because Qt caches pixmaps by path.
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder) / "picture.svg"
                    path.write_text(drawing, encoding="utf-8")
                    label.setPixmap(qt.QPixmap(str(path)))
            shown = drawing
            label.visible = bool(drawing)

        self._panel.updaters.append(update)

    def buttons(self, *buttons: Button) -> None:
        """A row of buttons."""
        row = qt.QHBoxLayout()
        self._rows.addLayout(row)
        for button in buttons:
            row.addWidget(self._pushButton(button))

    def _pushButton(self, button: Button) -> Any:
        widget = qt.QPushButton(button.text)
        widget.toolTip = button.tooltip
        widget.checkable = button.checked is not None
        widget.connect("clicked()", lambda: self._panel.act(button.action))

        def update() -> None:
            widget.enabled = bool(button.enabled())
            if button.checked:
                widget.checked = bool(button.checked())

        self._panel.updaters.append(update)
        return widget

    def check(self, text: str, tooltip: str, key: str, changed: Action | None = None) -> None:
        """A check box for a boolean setting."""
        box = qt.QCheckBox(text)
        box.toolTip = tooltip
        box.connect("clicked()", lambda: self._store(key, box.checked, changed))
        self._rows.addWidget(box)
        self._panel.updaters.append(lambda: box.setChecked(bool(self._state[key])))

    def number(
        self,
        label: str,
        tooltip: str,
        key: str,
        limits: tuple[float, float],
        unit: str = "",
        decimals: int = 0,
        unset: str = "",
        changed: Action | None = None,
    ) -> None:
        """A number, an int if it has no decimals. With the text `unset`, one step below the limits stands for None."""
        box, step = qt.QDoubleSpinBox(), 10.0**-decimals
        box.decimals = decimals
        box.singleStep = step
        box.setRange(float(limits[0] - step if unset else limits[0]), float(limits[1]))
        box.suffix = f" {unit}" if unit else ""
        box.specialValueText = unset
        box.keyboardTracking = False

        def store(value: float) -> None:
            number = value if decimals else round(value)
            self._store(key, None if unset and value == box.minimum else number, changed)

        box.connect("valueChanged(double)", store)
        self._addField(label, tooltip, box)
        self._panel.updaters.append(
            lambda: box.setValue(box.minimum if self._state[key] is None else float(self._state[key]))
        )

    def text(self, label: str, tooltip: str, key: str, placeholder: str = "", changed: Action | None = None) -> None:
        """One line of text."""
        line = qt.QLineEdit()
        line.placeholderText = placeholder
        line.connect("editingFinished()", lambda: self._store(key, line.text, changed))
        self._addField(label, tooltip, line)
        self._panel.updaters.append(lambda: None if line.hasFocus() else line.setText(self._state[key] or ""))

    def file(self, label: str, tooltip: str, key: str, nameFilter: str, changed: Action | None = None) -> None:
        """The path of an optional file: one button that chooses it, or forgets it if it is chosen."""
        button = qt.QPushButton()

        def toggle() -> None:
            with self._state.all_or_nothing():
                self._state[key] = None if self._state[key] else askForFile(label, nameFilter)
                if changed:
                    changed()

        def update() -> None:
            path = self._state[key]
            button.text = _("Remove {name}").format(name=Path(path).name[-30:]) if path else _("Choose a file...")

        button.connect("clicked()", lambda: self._panel.act(toggle))
        self._addField(label, tooltip, button)
        self._panel.updaters.append(update)

    def choice(
        self,
        label: str,
        tooltip: str,
        key: str,
        options: Mapping[Any, str] | Callable[[], Mapping[Any, str]],
        changed: Action | None = None,
    ) -> None:
        """One of several values, each with its text. Give a function if the options change."""
        box, shown = ctk.ctkComboBox(), dict[Any, str]()
        # Scrolling the panel would otherwise change whatever choice passes under the pointer.
        box.scrollWheelEffect = ctk.ctkComboBox.NeverScroll
        box.sizeAdjustPolicy = qt.QComboBox.AdjustToMinimumContentsLengthWithIcon
        box.connect("activated(int)", lambda index: self._store(key, list(shown)[index], changed))
        self._addField(label, tooltip, box)

        def update() -> None:
            nonlocal shown
            current = dict(options() if callable(options) else options)
            if list(current.items()) != list(shown.items()):
                shown = current
                box.clear()
                box.addItems(list(shown.values()))
            box.currentIndex = list(shown).index(self._state[key]) if self._state[key] in shown else -1

        self._panel.updaters.append(update)

    def node(
        self, label: str, tooltip: str, role: str, classNames: Sequence[str], changed: Action | None = None
    ) -> None:
        """A node of the scene, for a role."""
        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = list(classNames)
        selector.noneEnabled = True
        selector.addEnabled = False
        selector.removeEnabled = False
        selector.setMRMLScene(slicer.mrmlScene)

        def store(node: Any) -> None:
            if node is not self._state.node(role):
                self._edit(lambda: self._state.set_node(role, node), changed)

        # Not "currentNodeChanged", which also fires when the selector jumps to a neighbor of a deleted node.
        selector.connect("nodeActivated(vtkMRMLNode*)", store)
        self._addField(label, tooltip, selector)
        self._panel.updaters.append(lambda: selector.setCurrentNode(self._state.node(role)))

    def player(self, browser: Callable[[], Any]) -> None:
        """Play controls and a frame slider for a sequence browser, which may be None."""
        play, seek = slicer.qMRMLSequenceBrowserPlayWidget(), slicer.qMRMLSequenceBrowserSeekWidget()
        play.RecordingControlsVisible = False
        for widget in (play, seek):
            widget.setMRMLScene(slicer.mrmlScene)
            self._rows.addWidget(widget)

        shown = None

        def update() -> None:
            nonlocal shown
            if browser() is not shown:
                shown = browser()
                play.setMRMLSequenceBrowserNode(shown)
                seek.setMRMLSequenceBrowserNode(shown)
                if shown:
                    # Slicer's toolbar and its shortcuts would go on playing the sequence that was loaded last.
                    slicer.modules.sequences.showSequenceBrowser(shown)

        self._panel.updaters.append(update)

    def _addField(self, label: str, tooltip: str, field: Any) -> None:
        field.toolTip = tooltip
        caption, row = qt.QLabel(f"{label}:"), qt.QHBoxLayout()
        caption.minimumWidth = LABEL_WIDTH
        caption.toolTip = tooltip
        caption.setBuddy(field)
        self._rows.addLayout(row)
        row.addWidget(caption)
        row.addWidget(field, 1)

    def _store(self, key: str, value: Any, changed: Action | None) -> None:
        if value != self._state[key]:
            self._edit(lambda: self._state.__setitem__(key, value), changed)

    def _edit(self, store: Action, changed: Action | None) -> None:
        def edit() -> None:
            # If the consequences fail or are cancelled, the control springs back.
            with self._state.all_or_nothing():
                store()
                if changed:
                    changed()

        self._panel.act(edit)

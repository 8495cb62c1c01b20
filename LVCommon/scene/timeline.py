"""Sequences that play together on one clock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike

from LVCommon.scene.folders import MODULE_ATTRIBUTE
from LVCommon.scene.outputs import Outputs, remove_node


class Timeline:
    """A sequence browser whose master is a bare clock, so that any other sequence can come and go.

    The browser has the role `role`. A published sequence shows through the node in its own role, and is itself in
    the role ``<that role>/sequence``; `Outputs.remove` of the first removes both.
    """

    def __init__(self, outputs: Outputs, role: str, name: str, index_name: str, unit: str, decimals: int) -> None:
        self._outputs, self._role, self._name = outputs, role, name
        self._index_name, self._unit, self._decimals = index_name, unit, decimals

    @property
    def browser(self) -> Any:
        """The ``vtkMRMLSequenceBrowserNode``, or None before `set_clock`."""
        return self._outputs.state.node(self._role)

    @property
    def frame(self) -> int:
        """The tick that is showing."""
        return max(self.browser.GetSelectedItemNumber(), 0) if self.browser else 0

    def go_to(self, frame: int) -> None:
        """Stop playing and show this tick."""
        self.browser.SetPlaybackActive(False)
        self.browser.SetSelectedItemNumber(int(frame))

    def go_to_nearest(self, value: float) -> None:
        """Stop playing and show the tick nearest to this index value, if there is a clock."""
        if ticks := self.ticks():
            self.go_to(int(np.abs(np.array(ticks) - value).argmin()))

    def set_clock(self, ticks: ArrayLike, frames_per_second: float) -> None:
        """Create the browser if need be, and give it these rising index values."""
        browser = self._outputs.node(self._role, "vtkMRMLSequenceBrowserNode", self._name)
        tick = self._outputs.node(f"{self._role}/clock", "vtkMRMLTextNode", f"{self._name} clock", hidden=True)
        values = self._index_values(ticks)
        with slicer.util.NodeModify(browser):
            clock = self._fill(f"{self._role}/clock", tick, [slicer.vtkMRMLTextNode()] * len(values), values)
            browser.SetAttribute(MODULE_ATTRIBUTE, self._outputs.state.module_name)
            browser.SetAndObserveMasterSequenceNodeID(clock.GetID())
            browser.SetPlaybackRateFps(float(frames_per_second))
            browser.SetSelectedItemNumber(min(self.frame, len(values) - 1))

    def ticks(self) -> list[float]:
        """The clock's index values; none if there is no clock."""
        clock = self._outputs.state.node(f"{self._role}/clock/sequence")
        count = clock.GetNumberOfDataNodes() if clock and self.browser else 0
        return [float(clock.GetNthIndexValue(index)) for index in range(count)]

    def has_clock(self, ticks: ArrayLike) -> bool:
        """Whether `set_clock` with these would change nothing."""
        return self._index_values(self.ticks()) == self._index_values(ticks)

    def show_frame_again(self) -> None:
        """Undo any change that was made to the proxies alone."""
        slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(self.browser)

    def publish(self, role: str, name: str, items: Sequence[Any], times: ArrayLike | None = None) -> Any:
        """Copy nodes that are not in the scene into a sequence, and return the node that shows them.

        There is an item for each tick, unless they have `times` of their own: then each tick shows the nearest.
        """
        values = self._index_values(self.ticks())
        if times is not None and self._index_values(times) != values:
            # A browser shows the latest item that is not after the tick, so each item starts halfway from the last.
            own = np.asarray(times, dtype=float)
            values = self._index_values([min(own[0], float(values[0])), *(own[1:] + own[:-1]) / 2])
        proxy = self._outputs.node(role, items[0].GetClassName(), name)
        self._fill(role, proxy, items, values)
        if not self.browser.GetDisableModifiedEvent():
            self.show_frame_again()
        return proxy

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Put off showing what is published in this block until its end, as each showing updates every proxy."""
        with slicer.util.NodeModify(self.browser):
            yield
        self.show_frame_again()

    def _index_values(self, times: ArrayLike) -> list[str]:
        return [f"{time:.{self._decimals}f}" for time in np.asarray(times, dtype=float)]

    def _fill(self, role: str, proxy: Any, items: Sequence[Any], values: list[str]) -> Any:
        sequence = self._outputs.node(f"{role}/sequence", "vtkMRMLSequenceNode", f"{proxy.GetName()} frames")
        with slicer.util.NodeModify(sequence):
            sequence.SetIndexName(self._index_name)
            sequence.SetIndexUnit(self._unit)
            sequence.RemoveAllDataNodes()
            for item, value in zip(items, values, strict=True):
                sequence.SetDataNodeAtValue(item, value)
        if (stray := self.browser.GetProxyNode(sequence)) is not proxy:
            with slicer.util.NodeModify(self.browser):
                self.browser.AddProxyNode(proxy, sequence, False)
                self.browser.SetOverwriteProxyName(sequence, False)
            # When the user deletes a proxy, the browser makes a plain one in its place.
            if stray:
                remove_node(stray)
        return sequence

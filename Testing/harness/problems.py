"""Collects what Slicer would only print, so that tests can fail on it."""

import sys
import traceback

import vtk

HARMLESS = "GetUnitNode failed: selection node not found"
"""Slicer warns of this whenever it saves a sequence of markups, and then writes them in mm, as it should."""
_problems = []


def report(text):
    _problems.append(text)


def take():
    """Return the problems seen since the last call."""
    taken = list(_problems)
    _problems.clear()
    return taken


def watch():
    """Start collecting VTK's errors and warnings, and exceptions raised in observers."""

    @vtk.calldata_type(vtk.VTK_STRING)
    def on_message(caller, event, text):
        if HARMLESS not in text:
            report(text)

    window = vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(window)
    window.AddObserver(vtk.vtkCommand.ErrorEvent, on_message)
    window.AddObserver(vtk.vtkCommand.WarningEvent, on_message)
    # VTK and PyQt both hand an exception from a callback to this hook, and carry on.
    sys.excepthook = lambda *error: report("".join(traceback.format_exception(*error)))

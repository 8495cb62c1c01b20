"""The harness itself: it must behave as PythonQt was measured to, and miss nothing that Slicer would swallow."""

import functools
import inspect

import numpy as np
import pytest
import slicer

from Testing.harness import problems


def test_proxies_repeat_every_recorded_pythonqt_case(application):
    from Testing.harness import pythonqt

    recorded = pythonqt.FACTS["pythonqtCases"]
    for case in recorded["cases"]:
        names = {"w": pythonqt.proxy_class(case["widget"])(), "np": np, "functools": functools}
        exec(recorded["setup"], names)
        try:
            exec(case["code"], names)
            outcome = ("result", names.get("r"))
        except (TypeError, AttributeError, ValueError) as error:
            outcome = ("raises", type(error).__name__)
        assert outcome in case.items(), case
    problems.take()


def test_scripted_base_classes_offer_only_what_slicer_has(application):
    from Testing.harness import pythonqt, scripted

    for cls in scripted.MODULES["slicer.ScriptedLoadableModule"]:
        real = pythonqt.FACTS["python"]["slicer.ScriptedLoadableModule"][cls.__name__]["methods"]
        for name, method in vars(cls).items():
            if inspect.isfunction(method):
                assert str(inspect.signature(method)) == real[name]


def test_a_setter_that_slicer_does_not_wrap_is_refused(application):
    with pytest.raises(AttributeError):
        slicer.qMRMLNodeComboBox().setNodeTypes(["vtkMRMLModelNode"])


def test_dead_signals_and_failing_slots_are_reported(application):
    import qt

    button = qt.QPushButton()
    button.connect("clikced()", print)
    button.connect("clicked()", lambda: 1 / 0)
    button.click()
    misspelt, failed = problems.take()
    assert "clikced" in misspelt
    assert "ZeroDivisionError" in failed


def test_vtk_errors_and_failing_observers_are_reported(scene):
    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.GetNthControlPointLabel(3)
    assert problems.take()
    tag = points.AddObserver("ModifiedEvent", lambda *_: 1 / 0)
    points.Modified()
    points.RemoveObserver(tag)
    assert "ZeroDivisionError" in problems.take()[0]

"""Tables and plots as nodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk

from LVCommon.aha import APEX_SEGMENT, SEGMENT_NAMES
from LVCommon.arrays import FloatArray
from LVCommon.scene.outputs import Outputs

CURVE_COLORS = ((0.0, 0.45, 0.7), (0.84, 0.37, 0.0), (0.0, 0.62, 0.45), (0.8, 0.47, 0.65), (0.9, 0.62, 0.0), (0, 0, 0))


def publish_table(outputs: Outputs, role: str, name: str, columns: Mapping[str, ArrayLike]) -> Any:
    """Fill a read-only table node with columns of numbers or text."""
    content = vtk.vtkTable()
    for title, values in columns.items():
        array = np.asarray(values)
        if array.dtype.kind in "iuf":
            column = numpy_to_vtk(array.astype(np.float64 if array.dtype.kind == "f" else np.int32), deep=True)
        else:
            column = vtk.vtkStringArray()
            for value in array:
                column.InsertNextValue(str(value))
        column.SetName(title)
        content.AddColumn(column)
    with slicer.util.NodeModify(outputs.node(role, "vtkMRMLTableNode", name)) as table:
        table.SetAndObserveTable(content)
        table.SetUseColumnTitleAsColumnHeader(True)
        table.SetLocked(True)
    return table


def publish_segments(outputs: Outputs, values: Mapping[str, FloatArray]) -> None:
    """Fill the table ``result/segments`` with named values (17,) of the AHA segments."""
    columns: dict[str, Any] = {"segment": np.arange(1, APEX_SEGMENT + 1), "name": SEGMENT_NAMES}
    columns |= {name: each.round(2) for name, each in values.items()}
    publish_table(outputs, "result/segments", "Segments", columns)


def publish_chart(
    outputs: Outputs, role: str, title: str, x_title: str, x: ArrayLike, y_title: str, curves: Mapping[str, ArrayLike]
) -> Any:
    """Fill a chart node with named curves over `x`; its table has the role ``<role>/table``."""
    table = publish_table(outputs, f"{role}/table", f"{title} table", {x_title: x, **curves})
    chart = outputs.node(role, "vtkMRMLPlotChartNode", title)
    roles = [f"{role}/curve/{index}" for index in range(len(curves))]
    outputs.remove(*(held for held in outputs.state.roles(f"{role}/curve") if held not in roles))
    with slicer.util.NodeModify(chart):
        chart.RemoveAllPlotSeriesNodeIDs()
        for index, name in enumerate(curves):
            series = outputs.node(roles[index], "vtkMRMLPlotSeriesNode", name)
            series.SetName(name)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName(x_title)
            series.SetYColumnName(name)
            series.SetPlotType(series.PlotTypeScatter)
            series.SetMarkerStyle(series.MarkerStyleNone)
            series.SetColor(*CURVE_COLORS[index % len(CURVE_COLORS)])
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
        chart.SetTitle(title)
        chart.SetXAxisTitle(x_title)
        chart.SetYAxisTitle(y_title)
        chart.SetTitleFontSize(14)
        chart.SetAxisTitleFontSize(12)
        chart.SetLegendFontSize(12)
    return chart

"""What long-axis views show at ED that a stack cannot: the mitral hinges, the apex and the outflow tract."""

from collections.abc import Mapping, Sequence

import numpy as np

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.images import CineSeries, CineStudy
from LVDeformationLib.tracking.cine.alignment import matched_views
from LVDeformationLib.tracking.cine.landmarks import passes_through_ring
from LVDeformationLib.tracking.cine.view import PROBE_SPACING_MM, SliceView
from LVDeformationLib.ventricle.mesh import ENDO, EPI, material_grid
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.sections import WallLattice

# Lengths in mm, for an adult.
START_MM = 14.0
"""Below the mesh's ring, where the stack still shows the wall."""
BEYOND_SLAB_MM = 4.0
STEP_MM = 0.7
OUTWARD_MM, INWARD_MM = 4.0, 16.0
EDGE_DEPTHS_MM = np.array([1.0, 2.0, 3.0])
"""Blood and muscle are read at these distances from the endocardium. The atrium's wall is thinner than the last."""
INWARD_STEPS = (-1, 0, 1, 2)
TURN_COST, GAP_COST = 0.4, 6.0
"""Of a step inwards and of a step with no edge, where a step along a clear edge gains 1."""
MIN_EDGE = 0.3
"""Of the contrast between blood and muscle. The wall ends where its edge is weaker than this."""
MIN_HINGES = 2
HINGE_SD_MM = 1.5
MEDIAN_OF_NORMAL = 0.6745
APICAL_LEVEL = 0.85
NEAR_APEX_MM = 6.0


SECTOR = (-0.33, 0.12)
"""In ``u``: from the anterior wall to just past mid-septum."""
DEEPEST = 0.18
"""In ``v``. Lower down, a bright wall is a thin or scarred one."""
MIN_POINTS = 3


def long_axis_landmarks(study: CineStudy, ventricle: Ventricle, clock: Clock, slab_mm: float) -> dict[str, FloatArray]:
    """Return the LPS points (n, 3) of ``base`` and ``apex``, if found, for a mesh from slices ``slab_mm`` apart."""
    crossing = CineStudy(tuple(each for each in study.series if not ventricle.is_short_axis(each.plane.normal)))
    views = matched_views(crossing, WallLattice(ventricle), clock, {}) if crossing.series else []
    found = {}
    hinges = [hinge for view in views if passes_through_ring(view) for hinge in _hinges(view, slab_mm)]
    if len(hinges) >= MIN_HINGES:
        found["base"] = _ring(np.array(hinges), ventricle, slab_mm, views[0].wall.scale)
    tip = ventricle.positions(np.array([[0, 1, EPI]]))
    near = [view for view in views if abs(view.plane.distance(tip[0])) < NEAR_APEX_MM * view.wall.scale]
    if moves := [move for view in near if view.is_long_axis and (move := _apex_move(view, slab_mm)) is not None]:
        found["apex"] = tip + np.median(moves) * ventricle.frame.axes[0]
    return found


def _hinges(view: SliceView, slab_mm: float) -> list[FloatArray]:
    """Follow the endocardium up each side. The wall narrows to the hinge, and the atrium widens beyond it."""
    scale, frame, (down, across) = view.wall.scale, view.wall.ventricle.frame, view.axes
    endo, contrast = view.outlines[0].position, np.median(np.subtract(*view.cavity_and_wall()))
    heights = np.arange(0, slab_mm + (START_MM + BEYOND_SLAB_MM) * scale, STEP_MM * scale)
    inwards = np.arange(-OUTWARD_MM, INWARD_MM, STEP_MM) * scale
    hinges = []
    for outward in (across, -across):
        side = endo[(endo - frame.origin) @ outward > 0]
        if not len(side):
            continue
        start = side[np.abs(frame.to_heart(side)[:, 0] - START_MM * scale).argmin()]
        rise, width = np.array([-down, outward]) @ (side[np.argsort(side @ -down)] - start).T
        wall = start - np.outer(heights, down) + np.outer(np.interp(heights, rise, width), outward)
        grid = wall[:, None] - np.outer(inwards, outward)
        depths = scale * EDGE_DEPTHS_MM[:, None, None, None] * outward
        edge = (view.at_ed(grid - depths).mean(axis=0) - view.at_ed(grid + depths).max(axis=0)) / contrast
        gains = np.interp(edge, [0, MIN_EDGE, 2 * MIN_EDGE], [-GAP_COST, 0, 1])
        # The further above the stack's base, the clearer the edge has to be.
        gains -= np.maximum((heights[:, None] - START_MM * scale) / (slab_mm + BEYOND_SLAB_MM * scale), 0)
        gains[0, inwards > OUTWARD_MM * scale] = -np.inf
        totals = _best_totals(gains)
        row, column = np.unravel_index(totals.argmax(), totals.shape)
        if heights[row] > START_MM * scale / 2:
            hinges.append(grid[row, column])
    return hinges


def _ring(hinges: FloatArray, ventricle: Ventricle, slab_mm: float, scale: float) -> FloatArray:
    """The mesh's ring, moved towards the hinges as far as they deserve: an edge may run on along the atrium."""
    heights = ventricle.frame.to_heart(hinges)[:, 0]
    variance = (HINGE_SD_MM * scale) ** 2 + (np.median(np.abs(heights - np.median(heights))) / MEDIAN_OF_NORMAL) ** 2
    move_mm = np.median(heights) / (1 + variance / (slab_mm**2 / 12))
    ring, slopes = ventricle.mesh.evaluate(ventricle.parameters, material_grid(np.arange(8) / 8, [0.0], [ENDO]))
    return ventricle.frame.to_patient(ring + move_mm * slopes[..., 1] / slopes[:, :1, 1])


def _best_totals(gains: FloatArray) -> FloatArray:
    """The greatest sum of ``gains`` (rows, columns) on a path from the first row to each cell."""
    totals = gains.copy()
    steps = np.subtract.outer(*[np.arange(gains.shape[1])] * 2)
    costs = np.where(np.isin(steps, INWARD_STEPS), TURN_COST * np.abs(steps), np.inf)
    for row in range(1, len(gains)):
        totals[row] += np.max(totals[row - 1] - costs, axis=1)
    return totals


def _apex_move(view: SliceView, slab_mm: float) -> float | None:
    """How far along the axis the mesh's tip has to move, to have blood inside it and muscle outside."""
    endo, scale = view.outlines[0], view.wall.scale
    cap = endo.select(endo.material[:, 1] > APICAL_LEVEL)
    if not len(cap.position):
        return None
    moves = np.linspace(-slab_mm / 2, slab_mm / 2, 21)
    points, depths = cap.position + moves[:, None, None] * view.axes[0], 2 * scale * unit(view.in_plane(cap.normal))
    edge = np.mean(view.at_ed(points - depths) - view.at_ed(points + depths), axis=1)
    return float(moves[np.argmax(edge * np.exp(-((moves / slab_mm) ** 2)))]) if edge.max() > 0 else None


def outflow_tract(
    series: Sequence[CineSeries], ventricle: Ventricle, clock: Clock, shifts: Mapping[str, FloatArray]
) -> FloatArray:
    """Return the material points (n, 3) of the basal septum whose wall looks more like blood than muscle at ED."""
    wall = WallLattice(ventricle)
    views = [SliceView(each, wall, clock, shifts.get(each.name, np.zeros(3))) for each in series]
    views = [view for view in views if view.cuts_wall and view.outlines[0].material[:, 1].min() < DEEPEST]
    points = np.vstack([np.empty((0, 3)), *map(_blood_like, views)])
    turns = (points[:, 0] + 0.5) % 1 - 0.5
    found = points[(turns > SECTOR[0]) & (turns < SECTOR[1]) & (points[:, 1] < DEEPEST)]
    return found if len(found) >= MIN_POINTS else found[:0]


def _blood_like(view: SliceView) -> FloatArray:
    cavity, wall = view.cavity_and_wall()
    is_blood = np.abs(wall - np.median(cavity)) < np.abs(wall - np.median(wall))
    return view.steep_outline(0, PROBE_SPACING_MM).material[is_blood]

"""A border in an apical view: ``POINTS`` points from one mitral hinge through the apex to the other, in mm."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from LVCommon.arrays import FloatArray, unit

POINTS = 49
APEX = POINTS // 2
LANDMARKS = [0, POINTS - 1, APEX]
"""The points that a view's three clicks stand for."""
TIP_SOFTNESS = 0.01
"""Of the length. Points this much nearer to the base than the furthest still count towards a round apex."""
MIN_WHOLE_POINTS, NEAR_HINGE = 5, 5
"""So many points, of which the outermost lie within so many ``POINTS`` of the hinges, are a whole border."""
BEND_REACH = 8.0


def arc_mm(curves: FloatArray) -> FloatArray:
    """Return the distance (..., n) along curves (..., n, 2) to each of their points."""
    steps = np.linalg.norm(np.diff(curves, axis=-2, prepend=curves[..., :1, :]), axis=-1)
    return np.cumsum(steps, axis=-1)


def evenly_spaced(curve: FloatArray, tip: int | None = None) -> FloatArray:
    """Return the border (POINTS, 2) along ``curve`` (n, 2). Its apex is ``tip``, or else furthest from the ring."""
    arc = arc_mm(curve)
    if tip is None:
        reach = np.linalg.norm(curve - (curve[0] + curve[-1]) / 2, axis=1)
        apex = np.average(arc, weights=np.gradient(arc) * np.exp((reach / reach.max() - 1) / TIP_SOFTNESS))
    else:
        apex = arc[tip]
    even = np.interp(np.arange(POINTS), [0, APEX, POINTS - 1], [0, apex, arc[-1]])
    return np.column_stack([np.interp(even, arc, axis) for axis in curve.T])


def outward(curve: FloatArray, closed: bool = False) -> FloatArray:
    """Return the unit normals (n, 2) of a curve (n, 2) that point away from its middle."""
    tangents = gaussian_filter1d(curve, 1.5, axis=0, order=1, mode="wrap" if closed else "nearest")
    normals = unit(tangents[:, ::-1] * [1, -1])
    return normals * np.sign(np.sum(normals * (curve - curve.mean(axis=0))))


def axis_of(borders: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mitral ring's center and the apex, each (..., 2), of borders (..., POINTS, 2)."""
    return (borders[..., 0, :] + borders[..., -1, :]) / 2, borders[..., APEX, :]


def through_points(border: FloatArray, points: FloatArray) -> FloatArray:
    """Return the border (POINTS, 2) through ``points`` (n, 2), in any order. A few only bend ``border`` to them."""
    points = np.unique(points, axis=0)
    base, apex = axis_of(border)
    center, axes = base + (apex - base) / 3, unit([apex - base, border[-1] - border[0]])
    own, given = (np.arctan2(*((each - center) @ np.linalg.pinv(axes)).T[::-1]) for each in (border, points))
    points, places = points[np.argsort(given)], np.interp(np.sort(given), np.sort(own), np.arange(POINTS))
    if len(points) >= MIN_WHOLE_POINTS and places[0] <= NEAR_HINGE and places[-1] >= POINTS - 1 - NEAR_HINGE:
        arc = arc_mm(points)
        return evenly_spaced(CubicSpline(arc, points, bc_type="natural")(np.linspace(0, arc[-1], 4 * POINTS)))
    nearest = np.rint(places).astype(int)
    reach = np.exp(-0.5 * ((np.arange(POINTS)[:, None] - nearest) / BEND_REACH) ** 2)
    pulls = np.linalg.solve(reach[nearest] + 0.02 * np.eye(len(points)), points - border[nearest])
    return evenly_spaced(border + reach @ pulls)

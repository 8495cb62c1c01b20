"""Measures of function, on beats whose answers are known."""

import numpy as np
import pytest

from LVAngioModelLib.measures.function import measure
from LVAngioModelLib.mesh.template import template_mesh
from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVCommon.aha import SEGMENT_NAMES
from LVCommon.frames import HeartFrame

FRAME = HeartFrame.from_landmarks([-20, 20, 10], [30, -30, -20], [-50, -10, 10])
MESH = template_mesh(FRAME)
POINTS = MESH.frame.to_heart(MESH.vertices)
PHASES = np.arange(26) / 26


def squeezed(lost_area=0.5, delay=0.0):
    """Cross-sections lose a share of their area at phase 0.5 + delay; both may differ from vertex to vertex."""
    radii = np.sqrt(1 - lost_area * np.sin(np.pi * (PHASES[:, None] - delay + 0 * POINTS[:, 0])) ** 2)
    return BeatingMesh(MESH, MESH.frame.to_patient(POINTS * np.stack([np.ones_like(radii), radii, radii], axis=-1)))


def test_an_even_squeeze_gives_its_volumes_rates_and_shortening():
    values = measure(squeezed(), rr_ms=800).values
    assert values["edv_ml"] == pytest.approx(MESH.volume_ml)
    assert values["ef_percent"] == pytest.approx(50)
    assert values["stroke_volume_ml"] == pytest.approx(values["esv_ml"])
    for rate in ("peak_ejection_rate_ml_per_s", "peak_filling_rate_ml_per_s"):
        assert values[rate] == pytest.approx(0.5 * MESH.volume_ml * np.pi / 0.8, rel=0.002)
    assert values["segment_fractional_shortening_percent"][:12] == pytest.approx(100 * (1 - np.sqrt(0.5)))
    assert values["segment_wall_motion_mm"][6:12] == pytest.approx(24.5 * (1 - np.sqrt(0.5)), rel=0.08)
    assert values["segment_time_to_peak_ms"] == pytest.approx(400)
    assert values["dyssynchrony_index_percent"] == pytest.approx(0)


def test_a_still_inferior_wall_shows_in_the_inferior_segments():
    inferior = np.exp(-((np.arctan2(POINTS[:, 1], POINTS[:, 2]) / 0.8) ** 2))
    motion = measure(squeezed(0.5 * (1 - inferior)), 800).values["segment_wall_motion_mm"]
    assert SEGMENT_NAMES[6 + motion[6:12].argmin()] == "mid inferior"


def test_a_late_lateral_wall_raises_the_dyssynchrony_index():
    values = measure(squeezed(delay=0.2 * (POINTS[:, 1] < 0)), 1000).values
    late = dict(zip(SEGMENT_NAMES, values["segment_time_to_peak_ms"], strict=True))
    assert late["mid inferolateral"] - late["mid anteroseptal"] == pytest.approx(200, abs=10)
    assert 7 < values["dyssynchrony_index_percent"] < 10.5


def test_without_a_clock_rates_are_unknown_and_have_no_interval():
    heart = squeezed()
    measures = measure(heart, None, np.stack([heart.vertices] * 3))
    assert np.isnan(measures.values["peak_filling_rate_ml_per_s"])
    assert "peak_filling_rate_ml_per_s" not in measures.intervals


def test_intervals_follow_the_spread_of_the_draws():
    lost = np.random.default_rng(0).normal(0.5, 0.02, 30)
    low, high = measure(squeezed(), 800, np.stack([squeezed(one).vertices for one in lost])).intervals["ef_percent"]
    assert (low + high) / 2 == pytest.approx(50)
    assert (high - low) / 2 == pytest.approx(2.045 * 100 * lost.std(ddof=1), rel=0.01)

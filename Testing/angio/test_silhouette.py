"""The mesh, its frame and its outlines, against shapes whose answers are known."""

import numpy as np
import pytest

from LVAngioModelLib.mesh.outlines import DrawnBorders, Outlines, offsets_to_polygon
from LVAngioModelLib.mesh.silhouette import extract_silhouettes
from LVAngioModelLib.mesh.template import template_mesh, unit_sphere
from LVAngioModelLib.mesh.ventricle import BeatingMesh, VentricleMesh
from LVAngioModelLib.sweep.projection import c_arm_matrices, project
from LVAngioModelLib.sweep.raster import path_integral
from LVCommon.frames import HeartFrame

SHAPE = (241, 301)
MATRICES = c_arm_matrices(np.linspace(-100, 100, 9), 0, 750, 1200, 0.8, SHAPE)
FRAME = HeartFrame.from_landmarks([-20, 20, 10], [30, -30, -20], [-50, -10, 10])


def solid(vertices, faces):
    return VentricleMesh(vertices, faces, np.zeros(len(vertices), int))


def sphere(radius=30.0):
    directions, faces = unit_sphere()
    return solid(radius * directions, faces)


def area(polygons):
    x, y = polygons[..., 0], polygons[..., 1]
    return np.sum(x * np.roll(y, -1, axis=-1) - y * np.roll(x, -1, axis=-1), axis=-1) / 2


def test_a_sphere_has_a_circular_outline_with_outward_normals():
    silhouettes = extract_silhouettes(sphere(), MATRICES)
    spokes = silhouettes.pixels - [150, 120]
    radii = np.linalg.norm(spokes, axis=-1)
    assert silhouettes.mm_per_pixel == pytest.approx(0.5)
    assert radii == pytest.approx(60, abs=0.4)
    assert np.sum(spokes * silhouettes.normals, axis=-1) / radii == pytest.approx(1, abs=0.01)


def test_the_outline_of_a_lumpy_body_follows_its_crossing_folds_round_its_shadow():
    directions, faces = unit_sphere()
    lumps = 1 + 0.3 * np.sin(5 * directions[:, :1]) * np.cos(4 * directions[:, 1:2] + 3 * directions[:, 2:])
    mesh = solid(35 * directions * lumps, faces)
    silhouettes = extract_silhouettes(mesh, MATRICES, point_count=400)
    shadows = [np.sum(path_integral(mesh.vertices, faces, matrix, SHAPE) > 1e-3) for matrix in MATRICES]
    assert area(silhouettes.pixels) == pytest.approx(shadows, rel=0.004)
    assert project(MATRICES, silhouettes.sample(mesh.vertices)) == pytest.approx(silhouettes.pixels, abs=0.05)


def test_a_mirrored_detector_gives_the_mirrored_outline():
    mesh = template_mesh(FRAME)
    plain, mirrored = (extract_silhouettes(mesh, np.diag([sign, 1, 1]) @ MATRICES) for sign in (1, -1))
    assert area(mirrored.pixels) == pytest.approx(area(plain.pixels), rel=0.002)


def test_the_template_is_closed_and_gives_back_its_frame():
    mesh = template_mesh(FRAME, length_mm=80)
    assert len(mesh.edges[0]) == len(mesh.vertices) + len(mesh.faces) - 2
    assert mesh.frame.axes == pytest.approx(FRAME.axes, abs=0.05)
    assert FRAME.to_heart(mesh.apex) == pytest.approx([80, 0, 0], abs=1.5)


def test_a_beat_is_interpolated_across_the_r_wave():
    ball = sphere()
    gains = 1 + 0.1 * np.cos(2 * np.pi * np.arange(20) / 20)
    heart = BeatingMesh(ball, gains[:, None, None] * ball.vertices)
    assert heart.at(-0.02) == pytest.approx(ball.vertices * (1 + 0.1 * np.cos(0.04 * np.pi)), abs=1e-3)
    assert heart.ef_percent == pytest.approx(100 * (1 - (0.9 / 1.1) ** 3))


@pytest.mark.parametrize("direction", [1, -1])
def test_a_normal_meets_a_polygon_drawn_either_way_round(direction):
    square = np.array([[0, 0], [10, 0], [10, 10], [0, 10.0]])[::direction]
    points, normals = np.array([[1, 5], [5, 13], [20, 20.0]]), np.array([[1, 0], [0, 1], [1, 0.0]])
    assert offsets_to_polygon(points, normals, square) == pytest.approx([9, -3, np.nan], nan_ok=True)


def test_a_drawn_outline_replaces_the_detected_one_in_its_view_alone():
    silhouettes = extract_silhouettes(sphere(), MATRICES)
    drawn = extract_silhouettes(sphere(33), MATRICES).pixels[4]
    finder = DrawnBorders({4: drawn}, lambda s, _: Outlines(s.views, s.pixels, np.full(s.fractions.shape, 0.5)))
    outlines = finder(silhouettes, 10)
    moved_mm = 0.5 * np.linalg.norm(outlines.pixels - silhouettes.pixels, axis=-1).mean(axis=1)
    assert moved_mm == pytest.approx(3 * (np.arange(9) == 4), abs=0.05)
    assert outlines.drawn == (4,)

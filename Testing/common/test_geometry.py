"""Frames, segments, volumes and surfaces against answers known in closed form."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull

from LVCommon import surfaces
from LVCommon.aha import SEGMENT_NAMES, segment_of
from LVCommon.errors import InputError
from LVCommon.frames import HeartFrame, flip_lps_ras
from LVCommon.volume import Volume


@pytest.fixture
def cube():
    """A cube from 0 to 10 mm with outward faces."""
    vertices = 10.0 * np.indices((2, 2, 2)).reshape(3, -1).T
    hull = ConvexHull(vertices)
    faces = hull.simplices.copy()
    inward = np.sum(surfaces.face_area_vectors(vertices, faces) * hull.equations[:, :3], axis=1) < 0
    faces[inward] = faces[inward, ::-1]
    return vertices, faces


def test_heart_z_points_to_the_feet_in_normal_anatomy():
    # The apex is left and anterior of the base, and the septum right and anterior.
    frame = HeartFrame.from_landmarks(base=[0, 0, 0], apex=[60, -60, 0], septum=[0, -30, 0])
    np.testing.assert_allclose(frame.axes[2], [0, 0, -1], atol=1e-12)
    assert np.linalg.det(frame.axes) == pytest.approx(1)
    np.testing.assert_allclose(frame.to_patient(frame.to_heart([3, 4, 5])), [3, 4, 5])


def test_landmarks_on_one_line_are_refused():
    with pytest.raises(InputError, match="one line"):
        HeartFrame.from_landmarks([0, 0, 0], [80, 0, 0], [40, 0, 0])


def test_ras_negates_the_first_two_axes():
    assert flip_lps_ras([1, 2, 3]).tolist() == [-1, -2, 3]


@pytest.mark.parametrize(
    ("level", "degrees", "name"),
    [
        (0.1, -90, "basal anterior"),
        (0.1, -30, "basal anteroseptal"),
        (0.5, 30, "mid inferoseptal"),
        (0.5, 150, "mid inferolateral"),
        (0.9, 0, "apical septal"),
        (0.9, 100, "apical inferior"),
        (0.9, -179, "apical lateral"),
        (1.05, 0, "apex"),
    ],
)
def test_segments_lie_where_their_names_say(level, degrees, name):
    assert SEGMENT_NAMES[segment_of(level, np.radians(degrees)) - 1] == name


def test_volume_samples_a_left_handed_grid():
    voxels = np.arange(24.0).reshape(2, 3, 4)
    volume = Volume(voxels, np.diag([2.0, -1.0, 3.0, 1.0]))
    assert volume.sample([[3.0, -2.0, 3.0]]) == pytest.approx(voxels[1, 2, 1:3].mean())


def test_cube_has_its_volume_and_outward_normals(cube):
    vertices, faces = cube
    np.testing.assert_allclose(surfaces.enclosed_volume_ml(np.stack([vertices, 2 * vertices + 7]), faces), [1, 8])
    assert (np.sum(surfaces.vertex_normals(vertices, faces) * (vertices - 5), axis=1) > 0).all()


def test_distance_is_to_the_nearest_face_edge_or_corner(cube):
    points = np.array([[3, 4, 12], [13, 14, 5], [-1, -2, -2], [4, 5, 9]], dtype=float)
    np.testing.assert_allclose(surfaces.distance_to_surface(points, *cube), [2, 5, 3, 1])


def test_polydata_keeps_a_surface(cube):
    for kept, given in zip(surfaces.from_polydata(surfaces.to_polydata(*cube)), cube, strict=True):
        np.testing.assert_array_equal(kept, given)

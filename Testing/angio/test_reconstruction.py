"""Filtered back-projection against objects whose density and place are known."""

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from LVAngioModelLib.beats.beats import Beats
from LVAngioModelLib.mesh.template import template_mesh
from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVAngioModelLib.reconstruction.fdk import filtered_views, reconstruct
from LVAngioModelLib.reconstruction.filtering import rectified, redundancy_weights
from LVAngioModelLib.reconstruction.grid import cubic_grid
from LVAngioModelLib.reconstruction.moving import reconstruct_at_phase
from LVAngioModelLib.sweep.projection import c_arm_angles, c_arm_matrices, homogeneous, normalize, project, resampled
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.errors import Cancelled, InputError
from LVCommon.frames import HeartFrame
from Testing.phantoms.ellipsoids import BALL, ball_center, circle, ellipsoid_sweep, line_integrals


def assert_shows_body_and_ball(sweep):
    volume = reconstruct(sweep, cubic_grid(sweep, 64))
    assert volume.sample(BALL[0]) == pytest.approx(0.04, rel=0.02)
    assert volume.sample([[-35, -20, 25], [35, 20, 25], [35, -20, -25]]) == pytest.approx(0.02, rel=0.03)
    assert ball_center(volume) == pytest.approx(BALL[0], abs=0.4)


def test_at_zero_angles_the_patients_left_is_on_the_right_and_the_head_on_top():
    matrix = c_arm_matrices(0, 0, 750, 1200, 0.8, (101, 201))
    assert project(matrix, np.array([[0.0, 0, 0], [10, 0, 0], [0, 0, 10]])) == pytest.approx(
        np.array([[100, 50], [120, 50], [100, 30]])
    )
    assert c_arm_angles(c_arm_matrices(-30, 20, 750, 1200, 0.8, (101, 201))) == pytest.approx((-30, 20))


@pytest.mark.parametrize(("first", "last", "views"), [(-100, 100, 67), (100, -100, 67), (0, 357, 120), (-20, 250, 90)])
def test_a_known_density_comes_back_unmirrored(first, last, views):
    assert_shows_body_and_ball(ellipsoid_sweep(circle(views, first, last)))


def test_uneven_steps_and_a_standstill_do_not_bias_the_density():
    angles = np.r_[[-100] * 5, -100 * np.cos(np.linspace(0, np.pi, 90))]
    assert_shows_body_and_ball(ellipsoid_sweep(c_arm_matrices(angles, 0, 750, 1200, 4.8, (60, 80))))


@pytest.mark.parametrize("turn_deg", [(0, 90, 0), (90, 0, 0), (20, -15, 40), (1.5, 1, 0)])
def test_any_rotation_axis_gives_patient_coordinates(turn_deg):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
    turn[:3, 3] = (5, -8, 12)
    sweep = ellipsoid_sweep(circle() @ turn, ellipsoids=(((0, 0, 0), (75, 75, 75), 0.02), BALL))
    assert_shows_body_and_ball(sweep)


def test_a_detector_lying_on_its_side_gives_the_same_volume():
    sweep = ellipsoid_sweep(circle())
    turned = Sweep(sweep.projections.transpose(0, 2, 1), sweep.matrices[:, [1, 0, 2]])
    grid = cubic_grid(sweep, 32)
    assert reconstruct(turned, grid).voxels == pytest.approx(reconstruct(sweep, grid).voxels, abs=2e-4)


def test_a_body_wider_than_the_detector_leaves_no_bright_rim():
    sweep = ellipsoid_sweep(circle(), ellipsoids=(((0, 0, 0), (165, 135, 900), 0.02),))
    points = [[0, 0, 0], [90, 0, 0], [-90, 0, 0], [0, 90, 0], [0, -90, 0]]
    assert reconstruct(sweep, cubic_grid(sweep, 48)).sample(points) == pytest.approx(0.02, rel=0.05)


def test_calibrated_matrices_of_a_real_c_arm(outside_data):
    matrices = normalize(np.loadtxt(outside_data / "geometry-artis" / "ArtisQ.txt").reshape(-1, 3, 4))
    assert_shows_body_and_ball(ellipsoid_sweep(resampled(matrices[::3], (3.5, 3.5), 8), (60, 77)))


def test_the_sparse_back_projector_agrees_with_a_plain_one():
    sweep = ellipsoid_sweep(circle())
    grid = cubic_grid(sweep, 40, 3.0, center=(10, -5, 10))
    volume, views = reconstruct(sweep, grid), filtered_views(sweep, grid)
    points = volume.to_patient(np.argwhere(np.ones(volume.voxels.shape))[::7, ::-1])
    plain = np.zeros(len(points))
    for view, (columns, rows, depths) in enumerate(homogeneous(views.matrices, points).transpose(0, 2, 1)):
        image = views.image(view, np.empty(views.shape, np.float32))
        plain += map_coordinates(image, [columns / depths, rows / depths - 0.5], order=1) / depths**2
    assert np.std(volume.voxels.ravel()[::7] - plain) < 0.003 * plain.mean()


@pytest.mark.parametrize(("columns", "voxel_mm"), [(80, 3.0), (81, 3.0), (80, 5.6), (81, 5.7), (81, 5.8)])
def test_the_density_holds_for_odd_and_even_detectors_and_for_resampled_ones(columns, voxel_mm):
    sweep = ellipsoid_sweep(c_arm_matrices(np.linspace(-100, 100, 67), 0, 750, 1200, 4.8, (60, columns)), (60, columns))
    volume = reconstruct(sweep, cubic_grid(sweep, 41, voxel_mm))
    assert volume.sample([[0, 0, 30], [-35, -20, 25], [35, 20, 25]]) == pytest.approx(0.02, rel=0.03)
    assert ball_center(volume) == pytest.approx(BALL[0], abs=0.6)


def test_a_view_shifted_by_half_a_pixel_keeps_its_sharpness():
    rows, columns = np.mgrid[:40, :50]
    shift = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    moved = rectified((np.sin(0.8 * rows) * np.sin(0.8 * columns)).astype(np.float32), shift, (40, 50))
    # Linear interpolation alone loses 15% of these waves.
    assert np.abs(moved - np.sin(0.8 * rows + 0.4) * np.sin(0.8 * columns + 0.4))[2:-2, 2:-2].max() < 0.03


def test_each_line_is_counted_once_and_the_end_views_count():
    angles = np.radians(np.arange(201.0))
    fan = np.radians([-6.0, 0, 5])
    for ray, opposite in enumerate([3 + 192, 3 + 180, 3 + 170]):
        both = redundancy_weights(angles, 3, fan)[ray] + redundancy_weights(angles, opposite, -fan)[ray]
        assert both == pytest.approx(1)
    assert redundancy_weights(angles, 0, fan).min() > 0


def test_a_heart_beyond_the_grid_leaves_the_ungated_volume():
    sweep, mesh = ellipsoid_sweep(circle(31)), template_mesh(HeartFrame(np.array([150.0, 0, 0]), np.eye(3)))
    beats, grid = Beats(np.arange(31) / 9 % 1, np.arange(31) // 9, None), cubic_grid(sweep, 16, 4.0)
    sharp = reconstruct_at_phase(sweep, beats, BeatingMesh(mesh, mesh.vertices + np.eye(3)[:, None]), 0, grid)
    assert np.array_equal(sharp.voxels, reconstruct(sweep, grid).voxels)


def test_size_and_voxel_options():
    sweep = ellipsoid_sweep(circle(31))
    volume = reconstruct(sweep, cubic_grid(sweep, 20, 2.5))
    assert volume.voxels.shape == (20, 20, 20)
    assert volume.index_to_lps == pytest.approx(np.c_[np.eye(4, 3) * 2.5, [-23.75, -23.75, -23.75, 1]], abs=1e-6)
    assert cubic_grid(sweep, voxel_mm=4).size == 59
    for size, voxel_mm in ((5000, None), (None, 0.001), (None, 0.1), (512, 10)):
        with pytest.raises(InputError, match=r"voxel"):
            cubic_grid(sweep, size, voxel_mm)


def test_cancelling_stops_the_work():
    def cancel(fraction, step):
        if fraction > 0:
            raise Cancelled

    sweep = ellipsoid_sweep(circle(31))
    with pytest.raises(Cancelled):
        reconstruct(sweep, cubic_grid(sweep, 16), cancel)


@pytest.mark.parametrize("phase", [0.0, 0.5])
def test_motion_compensation_freezes_a_swinging_ball_at_the_phase_asked_for(phase):
    def shift(phases):
        return np.multiply.outer(np.cos(2 * np.pi * np.asarray(phases)), [6, -4, 7])

    matrices, phases = circle(), np.arange(67) / 13 % 1
    views = [
        line_integrals(matrix, (60, 80), [(center, (12,) * 3, 0.04)])
        for matrix, center in zip(matrices, shift(phases), strict=True)
    ]
    sweep = Sweep(np.array(views), matrices)
    mesh = template_mesh(HeartFrame(np.array([-40.0, 0, 0]), np.eye(3)))
    heart = BeatingMesh(mesh, mesh.vertices + shift(np.arange(12) / 12)[:, None])
    grid = cubic_grid(sweep, 49, 2.0)

    sharp = reconstruct_at_phase(sweep, Beats(phases, np.arange(67) // 13, None), heart, phase, grid)
    still = reconstruct(ellipsoid_sweep(matrices, ellipsoids=[(shift(phase), (12,) * 3, 0.04)]), grid)
    assert ball_center(sharp) == pytest.approx(shift(phase), abs=0.3)
    assert np.std(sharp.voxels - still.voxels) < 0.3 * np.std(reconstruct(sweep, grid).voxels - still.voxels)

"""Echo, from DICOM to strain."""

import json
from dataclasses import replace

import numpy as np
import pydicom.examples
import pytest

from LVCommon.errors import InputError
from LVCommon.progress import silent
from LVDeformationLib.analysis.settings import Settings
from LVDeformationLib.echo.placement import ECHO_FRAME, place_views
from LVDeformationLib.echo.speckle import track_speckle
from LVDeformationLib.echo.views import PRESETS
from LVDeformationLib.files.cli import main
from LVDeformationLib.files.echo import read_echo_loop, read_echo_views
from LVDeformationLib.files.pdm import read_pdm
from LVDeformationLib.images.series import CineStudy
from LVDeformationLib.measures.measures import measure
from LVDeformationLib.pipeline import Pipeline
from Testing.deformation.speckle import Tissue, echo_view, echo_volumes, write_echo_dicom
from Testing.deformation.studies import HEART, RR_MS

FRAMES = 30
FRAME_MS = RR_MS / FRAMES
TRUTH = measure(HEART.motion(), np.zeros(1)).totals


@pytest.fixture(scope="module")
def views():
    rng = np.random.default_rng(0)
    tissue = Tissue(HEART, np.arange(FRAMES) * FRAME_MS, rng, 200_000)
    return {name: echo_view(HEART, tissue, name, rng, 0.5) for name in ("a4c", "a2c", "a3c", "psax-mid")}


def write_views(folder, views, one_patient=True):
    rows = ["file,view,point,frame,column,row"]
    for view in views:
        write_echo_dicom(
            folder / f"{view.preset}.dcm",
            view.loop.frames,
            FRAME_MS,
            0.45,
            PatientID="1" if one_patient else view.preset,
        )
        for name, (row, column) in zip(PRESETS[view.preset].clicks, view.clicks, strict=True):
            rows.append(f"{view.preset}.dcm,{view.preset.upper()},{name},0,{column},{row}")
    (folder / "views.csv").write_text("\n".join(rows) + "\n")
    return folder / "views.csv"


def test_three_slow_apical_loops_give_an_interval_that_holds_the_true_gls(views, tmp_path):
    table = write_views(tmp_path, [views[name] for name in ("a4c", "a2c", "a3c")])
    assert main(["analyze", "--echo-views", str(table), "--out", str(tmp_path / "out")]) == 0
    results = json.loads((tmp_path / "out/results.json").read_text(encoding="utf-8"))
    low, high = results["intervals"]["gls_percent"]
    assert high - 6 < low < TRUTH["gls_percent"].value < high
    assert results["edv_ml"] == pytest.approx(TRUTH["edv_ml"].value, rel=0.08)
    assert results["rr_ms"] == pytest.approx(RR_MS, abs=1)


def test_one_view_gives_gls_with_wider_intervals_for_the_walls_it_does_not_see(views):
    placed = place_views([views["a4c"]])
    _, result = Pipeline(placed.geometry, read_pdm(), placed.study, settings=Settings(speckle=True)).run()
    assert result.measures.totals["gls_percent"].value == pytest.approx(TRUTH["gls_percent"].value, abs=2.5)
    strain = result.measures.segment_totals["longitudinal_percent"]
    widths = strain.high - strain.low
    assert widths[[8, 11]].max() < widths[[6, 7, 9, 10]].min()


@pytest.mark.parametrize("flipped", [False, True])
def test_clicks_land_on_their_walls_however_the_picture_is_flipped(views, flipped):
    chosen = [views["a2c"], views["psax-mid"]]
    if flipped:
        chosen = [
            replace(
                view,
                loop=replace(view.loop, frames=view.loop.frames[..., ::-1]),
                clicks=view.clicks * [1, -1] + [0, 359],
            )
            for view in chosen
        ]
    (inferior, anterior, apex), (front, back, center) = (
        ECHO_FRAME.to_heart(series.plane.to_lps(view.clicks))
        for series, view in zip(place_views(chosen).study.series, chosen, strict=True)
    )
    assert inferior[2] > 15 > -15 > anterior[2]
    assert apex == pytest.approx([HEART.ventricle.length_mm, 0, 0], abs=2)
    assert center == pytest.approx([apex[0] / 2, 0, 0], abs=2)
    assert min(front[1], back[1], back[2], -front[2]) > 10


@pytest.mark.parametrize("r_waves", [False, True])
def test_one_beat_is_chosen_out_of_several(views, r_waves):
    loop = views["a4c"].loop
    frames = np.roll(np.tile(loop.frames[:, ::2, ::2], (3, 1, 1)), 7, axis=0)
    waves = tuple((7 + FRAMES * np.arange(3)) * FRAME_MS) if r_waves else ()
    loop = replace(loop, frames=frames, time_ms=np.arange(len(frames)) * FRAME_MS, r_waves_ms=waves)
    assert [loop.next_ed(7), loop.next_ed(7 + FRAMES)] == [7 + FRAMES, 7 + 2 * FRAMES]
    assert replace(loop, frames=frames[:21], time_ms=loop.time_ms[:21]).next_ed(7) is None


def test_text_and_color_are_left_out_of_a_tinted_loop(views, tmp_path):
    grey = views["a4c"].loop.frames[::3]
    pixels = (grey[..., None] * [1, 0.85, 0.6]).astype(np.uint8)
    pixels[:, 5:15, 5:80] = pixels[:, 280:290, 150:200] = 255
    pixels[:, 200:210, 170:190] = [255, 0, 0]
    write_echo_dicom(tmp_path / "loop.dcm", pixels, 40, 0.45)
    loop = read_echo_loop(tmp_path / "loop.dcm")
    assert not loop.frames[:, 5:15, 5:80].any()
    assert not loop.frames[:, 281:289, 151:199].any()
    assert loop.frames[:, 200:210, 170:190].max() <= 1
    assert np.corrcoef(loop.frames[:, 100:190, 120:240].ravel(), grey[:, 100:190, 120:240].ravel())[0, 1] > 0.99
    assert (loop.spacing_mm.tolist(), loop.time_ms[1]) == (pytest.approx([0.45, 0.45]), 40)


def test_a_scale_measured_before_the_picture_was_resized_is_not_believed(views):
    loop = read_echo_loop(pydicom.examples.get_path("ybr_color"))
    assert loop.spacing_mm is None
    assert not loop.frames[:, :, :60].any()
    view = replace(views["a4c"], loop=loop, clicks=np.array([[133, 156], [128, 200], [52, 176.0]]))
    with pytest.raises(InputError, match="Give mm per pixel"):
        place_views([view])
    assert place_views([replace(view, mm_per_pixel=1.02)]).study.series[0].plane.spacing_mm == pytest.approx(1.02)


def test_speckle_in_volumes_gives_3d_markers_that_follow_the_wall():
    rng = np.random.default_rng(0)
    volume = echo_volumes(HEART, Tissue(HEART, np.arange(4) * FRAME_MS, rng, 150_000), rng, voxel_mm=1.5)
    markers = track_speckle(CineStudy(volumes=(volume,)), HEART.ventricle, HEART.clock, silent)
    first, *_, last = markers.position.reshape(4, -1, 3)
    moved = HEART.move(first, 3 * FRAME_MS)
    assert not markers.normal.any()
    assert np.linalg.norm(last - moved, axis=1).mean() < 0.5 * np.linalg.norm(first - moved, axis=1).mean()


def test_a_marker_in_the_table_is_tracked_from_one_click(views, tmp_path):
    table = write_views(tmp_path, [views["a4c"]])
    row, column = views["a4c"].clicks[0] - [12, 8]
    table.write_text(table.read_text() + f"a4c.dcm,a4c,hinge,0,{column},{row}\n")
    markers = place_views(read_echo_views(table)).markers
    assert len(markers) == FRAMES
    assert np.ptp(ECHO_FRAME.to_heart(markers.position)[:, 0]) > 0.6 * TRUTH["mitral_descent_mm"].value


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda view: replace(view, mm_per_pixel=4.5), "mm long"),
        (lambda view: replace(view, clicks=view.clicks[[0, 2, 1]]), "Check their order"),
        (lambda view: replace(view, clicks=view.clicks + 500), "inside the picture"),
        (lambda view: replace(view, ed_frame=FRAMES - 1), "hold no beat"),
        (lambda view: replace(view, preset="psax-mid"), "Add an apical view"),
    ],
)
def test_views_that_cannot_be_placed_are_refused(views, change, message):
    with pytest.raises(InputError, match=message):
        place_views([change(views["a4c"])])


def test_two_patients_and_truncated_files_are_refused(views, tmp_path):
    short = [
        replace(views[name], loop=replace(views[name].loop, frames=views[name].loop.frames[:4]))
        for name in ("a4c", "a2c")
    ]
    with pytest.raises(InputError, match="more than one patient"):
        read_echo_views(write_views(tmp_path, short, one_patient=False))
    (tmp_path / "a4c.dcm").write_bytes((tmp_path / "a4c.dcm").read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        read_echo_loop(tmp_path / "a4c.dcm")

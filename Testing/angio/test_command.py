"""The pipeline and ``lvangio``, from a small simulated XA file to the result folder."""

import csv
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest

import LVAngioModelLib
from LVAngioModelLib.cli.main import main
from LVAngioModelLib.files.outlines import read_outlines, write_outlines
from LVAngioModelLib.files.results import read_result, summary
from LVAngioModelLib.files.sweep import read_sweep
from LVAngioModelLib.files.xa.writer import write_simulated_xa
from LVAngioModelLib.measures.quality import disagreement
from LVAngioModelLib.mesh.outlines import offsets_to_polygon
from LVAngioModelLib.overlay import model_outlines
from LVAngioModelLib.pipeline import Pipeline
from LVAngioModelLib.simulation.heart import procedural_ventricle, with_ef
from LVAngioModelLib.simulation.patients import typical_sweep
from LVAngioModelLib.sweep.raster import signed_distances
from LVCommon.errors import Cancelled, InputError
from LVCommon.files.images import read_volume
from LVCommon.files.volumes import write_volume
from LVCommon.volume import Volume


@pytest.fixture(scope="module")
def simulated():
    return typical_sweep(shape=(144, 186))


@pytest.fixture(scope="module")
def sweep_file(simulated, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "sweep.dcm"
    write_simulated_xa(path, simulated)
    return path


@pytest.fixture(scope="module")
def result(sweep_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("output") / "result"
    assert lvangio("analyze", sweep_file, "--out", folder) == 0
    return folder


@pytest.fixture(scope="module")
def pipeline(sweep_file):
    return Pipeline(read_sweep(sweep_file))


def lvangio(*arguments):
    return main([str(argument) for argument in arguments])


def outside_truth_mm(truth, view, polygon):
    return np.nanmean(offsets_to_polygon(truth.pixels[view], truth.normals[view], polygon)) * truth.mm_per_pixel[view]


def test_analyze_finds_the_true_volumes_within_its_intervals(result):
    results = json.loads((result / "results.json").read_text())
    assert (results["method"], results["warnings"]) == ("joint", [])
    assert results["edv_ml"] == pytest.approx(150, rel=0.07)
    assert results["ef_percent"] == pytest.approx(58, abs=4)
    for key, truth in (("edv_ml", 150), ("ef_percent", 58)):
        assert results["intervals"][key][0] < truth < results["intervals"][key][1]


def test_the_folder_has_a_surface_and_segment_rows_for_each_phase_and_no_input_path(result, sweep_file):
    text = (result / "results.json").read_text()
    count = len(json.loads(text)["phase"])
    rows = list(csv.DictReader((result / "segments.csv").read_text().splitlines()))
    assert len(list((result / "surfaces").glob("endo_*.vtp"))) == len(json.loads(text)["volume_ml"]) == count
    assert len(rows) == 17 * count
    assert sweep_file.parent.name not in text + (result / "report.html").read_text(encoding="utf-8")


def test_a_reopened_result_gives_the_same_numbers(result):
    stored, reopened = json.loads((result / "results.json").read_text()), summary(read_result(result))
    for key in ("volume_ml", "segment_time_to_peak_ms", "peak_filling_rate_ml_per_s", "quality"):
        assert reopened[key] == pytest.approx(stored[key])
    assert reopened["intervals"]["esv_ml"] == pytest.approx(stored["intervals"]["esv_ml"])


def test_overlay_on_the_sweep_lies_on_the_true_border(result, sweep_file, simulated, pipeline, tmp_path):
    assert lvangio("overlay", result, sweep_file, "--own-sweep", "--out", tmp_path / "drawn") == 0
    outlines, truth = read_outlines(tmp_path / "drawn" / "outlines.csv", pipeline.sweep), simulated.true_outlines()
    assert len(list((tmp_path / "drawn").glob("*.png"))) == len(outlines) == 133
    assert np.mean([abs(outside_truth_mm(truth, *item)) for item in outlines.items()]) < 0.7


def test_reconstruct_at_a_phase_shows_less_blood_in_systole(result, sweep_file, tmp_path):
    blood = []
    for phase in (0, 0.38):
        options = "--size", 40, "--voxel-mm", 3, "--phase", phase, "--result", result
        assert lvangio("reconstruct", sweep_file, "--out", tmp_path / "volume.nrrd", *options) == 0
        voxels = read_volume(tmp_path / "volume.nrrd").voxels
        blood.append(np.sum(voxels > 0.8 * np.percentile(voxels, 98)))
    assert blood[1] < 0.75 * blood[0]


def test_the_result_of_another_sweep_with_the_same_geometry_is_refused(result, simulated, tmp_path, capsys):
    write_simulated_xa(tmp_path / "other.dcm", replace(simulated, intensities=simulated.intensities[::-1]))
    assert lvangio("overlay", result, tmp_path / "other.dcm", "--own-sweep", "--out", tmp_path / "drawn") == 2
    assert "another sweep" in capsys.readouterr().err


def test_a_ventricle_point_and_a_choice_of_beats_are_recorded(sweep_file, tmp_path):
    options = "--ventricle-point", -3, 0, 2.5, "--beats", "1-4", "--skip-views", "60"
    assert lvangio("analyze", sweep_file, "--out", tmp_path, *options) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["ef_percent"] == pytest.approx(58, abs=4)
    assert "point" in results["settings"]["static_ventricle"]
    rows = list(csv.DictReader((tmp_path / "views.csv").read_text().splitlines()))
    assert {row["beat"] for row in rows if not row["left_out"]} == {"1", "2", "3", "4"}
    assert (rows[60]["left_out"], rows[60]["beat_class"]) == ("excluded by the user", "sinus")


def test_an_ef_far_from_the_joint_fits_is_warned_of():
    heart = procedural_ventricle(np.random.default_rng(0), ef_percent=60)
    assert disagreement(with_ef(heart, 56), heart) == ()
    assert "EF of 60%" in disagreement(with_ef(heart, 52), heart)[0]


def test_chen_runs_on_the_same_borders_and_gives_no_intervals(pipeline):
    measures = pipeline.run(method="chen").measures
    assert measures.values["ef_percent"] == pytest.approx(58, abs=8)
    assert measures.intervals == {}


def test_a_drawn_outline_pulls_the_model_against_the_detected_borders(pipeline, simulated):
    truth, view = simulated.true_outlines(), 60
    pipeline.run()
    drawn = {view: truth.shifted(np.full(truth.fractions.shape, 3.0))[view]}
    analysis = pipeline.run(outlines=drawn, quick=True)
    outline = model_outlines(analysis.heart, analysis.heart_matrices, analysis.beats.phases)[view]
    assert outside_truth_mm(truth, view, outline) > 2
    assert analysis.outlines.drawn == (view,)


def test_the_scanners_volume_may_be_in_any_unit(pipeline):
    own = pipeline.volume()
    other = Pipeline(pipeline.sweep, scanner_volume=Volume(own.voxels * 5e4 - 1000, own.index_to_lps))
    assert other.static().mesh.volume_ml == pytest.approx(pipeline.static().mesh.volume_ml, rel=0.03)


def test_a_segmentation_on_the_scanners_volume_in_table_coordinates_starts_the_fit(
    pipeline, simulated, sweep_file, tmp_path
):
    own, truth = pipeline.volume(), simulated.truth
    box, outside_mm = signed_distances(truth.vertices.mean(axis=0), truth.mesh.faces, own, 5)
    cavity, on_table = np.zeros(own.voxels.shape, np.uint8), own.index_to_lps.copy()
    cavity[box] = outside_mm < 0
    on_table[:3, 3] += [0, -150, 600]
    write_volume(tmp_path / "volume.nrrd", Volume((own.voxels * 5e4 - 1000).astype(np.int16), on_table))
    write_volume(tmp_path / "cavity.nii.gz", Volume(cavity, on_table))
    options = "--volume", tmp_path / "volume.nrrd", "--segmentation", tmp_path / "cavity.nii.gz"
    assert lvangio("analyze", sweep_file, "--out", tmp_path / "result", *options) == 0
    analysis = read_result(tmp_path / "result")
    assert analysis.settings["static_ventricle"] == "the user's segmentation"
    assert analysis.measures.values["ef_percent"] == pytest.approx(58, abs=3)
    assert np.linalg.norm(analysis.heart.mesh.apex - truth.mesh_at(0).apex) < 8


def test_a_detector_trained_on_the_users_outlines_can_analyze_a_sweep(simulated, sweep_file, tmp_path):
    outlines, detector = tmp_path / "outlines.csv", tmp_path / "detector.npz"
    write_outlines(outlines, dict(list(enumerate(simulated.true_outlines().pixels))[3::20]))
    assert lvangio("detector", "train", "--outlined", sweep_file, outlines, "--simulated", 0, "--out", detector) == 0
    assert lvangio("analyze", sweep_file, "--detector", detector, "--out", tmp_path / "result") == 0
    analysis = read_result(tmp_path / "result")
    assert analysis.settings["detector"] == "the user's"
    assert analysis.measures.values["ef_percent"] == pytest.approx(58, abs=4)


def test_a_cancelled_analysis_stops_at_once(pipeline):
    def cancel(fraction, step):
        raise Cancelled

    with pytest.raises(Cancelled):
        pipeline.run(progress=cancel)


@pytest.mark.parametrize(
    ("view", "polygon", "message"),
    [
        (133, np.eye(6, 2), "numbered from 0"),
        (0, np.eye(2), "at least"),
        (0, np.arange(12).reshape(6, 2) * 99, "leaves"),
    ],
)
def test_outlines_that_cannot_belong_to_the_sweep_are_refused(pipeline, tmp_path, view, polygon, message):
    write_outlines(tmp_path / "outlines.csv", {view: polygon})
    with pytest.raises(InputError, match=message):
        read_outlines(tmp_path / "outlines.csv", pipeline.sweep)


def test_outline_rows_must_run_round_the_outline(clean, tmp_path):
    angles = np.arange(24) * np.pi / 12
    polygon = 30 + 20 * np.column_stack([np.cos(angles), np.sin(angles)])
    write_outlines(tmp_path / "outlines.csv", {3: polygon})
    assert read_outlines(tmp_path / "outlines.csv", clean)[3] == pytest.approx(polygon, abs=0.01)
    write_outlines(tmp_path / "outlines.csv", {3: polygon[polygon[:, 0].argsort()]})
    with pytest.raises(InputError, match="in order"):
        read_outlines(tmp_path / "outlines.csv", clean)


def test_bad_input_ends_with_status_2_and_writes_nothing(result, sweep_file, tmp_path, capsys):
    out = tmp_path / "out.nrrd"
    for arguments in (
        ("analyze", tmp_path / "absent.dcm", "--out", out),
        ("analyze", sweep_file, "--method", "guess", "--out", out),
        ("reconstruct", sweep_file, "--phase", 35, "--out", out),
        ("overlay", tmp_path, sweep_file, "--out", out),
        ("overlay", result, sweep_file, "--out", result),
        ("detector", "train", "--simulated", 0, "--out", out),
    ):
        assert lvangio(*arguments) == 2
        assert capsys.readouterr().err.count("error:") == 1
    assert not out.exists()
    assert (result / "results.json").exists()


def test_notes_and_the_body_surface_are_stored_and_shown(sweep_file, result, tmp_path):
    assert json.loads((result / "results.json").read_text())["notes"] == []
    dataset = pydicom.dcmread(sweep_file)
    dataset.PatientSize, dataset.PatientWeight = 1.8, 60
    dataset.save_as(tmp_path / "sweep.dcm")
    assert lvangio("analyze", tmp_path / "sweep.dcm", "--weight-kg", 80, "--out", tmp_path / "out") == 0
    results = json.loads((tmp_path / "out/results.json").read_text(encoding="utf-8"))
    assert (results["bsa_m2"], results["edv_ml_per_m2"]) == pytest.approx((2, results["edv_ml"] / 2))
    assert results["intervals"]["esv_ml_per_m2"] == pytest.approx(np.divide(results["intervals"]["esv_ml"], 2))
    reopened = read_result(tmp_path / "out")
    assert (reopened.bsa_m2, list(reopened.notes)) == (2, results["notes"])
    assert "header&#x27;s height, which" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_the_examples_of_the_python_page_run_with_paths_as_strings(sweep_file, pytestconfig, tmp_path, monkeypatch):
    page = (pytestconfig.rootpath / "docs/python.md").read_text(encoding="utf-8").partition("\n## LVAngioModelLib")[2]
    assert all(getattr(LVAngioModelLib, name).__doc__ and f"`{name}" in page for name in LVAngioModelLib.__all__)
    monkeypatch.chdir(tmp_path)
    shutil.copy(sweep_file, "sweep.dcm")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL):
        exec(example, names)
    assert LVAngioModelLib.read_result("function").heart.ef_percent == pytest.approx(
        names["chosen"].heart.ef_percent, abs=2
    )

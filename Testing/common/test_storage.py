"""Nothing is half-written, nothing of the user's is lost, and every format checks its version."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest

from LVAngioModelLib.cli.main import main as lvangio
from LVCommon.errors import InputError
from LVCommon.files.arrays import read_arrays, write_arrays
from LVCommon.files.dicom import pixel_header, read_header, read_pixels
from LVCommon.files.folders import CONTENTS_NAME, new_result_folder
from LVCommon.files.images import read_image, read_volume
from LVCommon.files.inputs import recorded_inputs
from LVCommon.files.results import read_results_json, write_results_json
from LVCommon.files.tables import read_text, write_table
from LVCommon.files.volumes import write_volume
from LVCommon.volume import Volume


def write(folder, name, failure=None, module=None):
    with new_result_folder(folder, module) as staging:
        (staging / name).write_text(name)
        if failure:
            raise failure


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def test_a_new_result_replaces_ours_and_keeps_the_users_files(tmp_path):
    write(tmp_path / "out", "first")
    (tmp_path / "out" / "notes").write_text("mine")
    write(tmp_path / "out", "second")
    write(tmp_path / "out", "third")
    assert visible(tmp_path / "out") == ["notes", "third"]
    with pytest.raises(InputError, match="your file notes"):
        write(tmp_path / "out", "notes")
    assert (tmp_path / "out" / "notes").read_text() == "mine"


def test_an_edited_table_is_never_replaced_and_may_be_the_input_of_its_own_folder(tmp_path):
    markers = tmp_path / "out/markers.csv"
    write(markers.parent, markers.name)
    markers.write_text("corrected")
    for _ in range(2):
        with pytest.raises(InputError, match=r"markers\.csv in .* has been edited"):
            write(markers.parent, markers.name)
        with recorded_inputs():
            read_text(tmp_path / "out/../out/markers.csv")
            write(markers.parent, markers.name)
        assert markers.read_text() == "corrected"


def test_a_folder_of_version_1_is_replaced_unless_a_table_is_newer_than_the_rest(tmp_path):
    for name in ("same", "edited"):
        write(tmp_path / name, "markers.csv")
        (tmp_path / name / CONTENTS_NAME).write_text(json.dumps({"format_version": 1, "files": ["markers.csv"]}))
    os.utime(tmp_path / "edited" / CONTENTS_NAME, (0, 0))
    write(tmp_path / "same", "second")
    assert visible(tmp_path / "same") == ["second"]
    with pytest.raises(InputError, match="has been edited"):
        write(tmp_path / "edited", "second")


def test_an_input_that_is_no_table_stops_its_folder_from_being_replaced(tmp_path):
    write(tmp_path / "out", "endo.vtp")
    with recorded_inputs():
        read_text(tmp_path / "out/endo.vtp")
        with pytest.raises(InputError, match="is an input"):
            write(tmp_path / "out", "endo.vtp")


@pytest.mark.parametrize(("first", "second"), [("A", "B"), ("A", None), (None, "A")])
def test_a_result_of_another_kind_is_never_replaced(tmp_path, first, second):
    with new_result_folder(tmp_path / "out", first) as staging:
        write_results_json(staging, first, {}) if first else (staging / "outlines.csv").touch()
    with pytest.raises(InputError, match="holds an analysis by A" if first else "holds an overlay"):
        write(tmp_path / "out", "second", module=second)


def test_no_command_writes_a_file_over_its_input_or_over_a_model_of_another_kind(tmp_path, capsys):
    sweep, pdm = tmp_path / "sweep.nrrd", tmp_path / "pdm.npz"
    sweep.write_text("views")
    (tmp_path / "link.nrrd").symlink_to(sweep)
    write_arrays(pdm, "PDM", 1, {})
    assert lvangio(["reconstruct", str(tmp_path / "link.nrrd"), "--out", str(sweep)]) == 2
    assert "is an input" in capsys.readouterr().err
    assert lvangio(["detector", "train", "--out", str(pdm)]) == 2
    assert "is not a border detector" in capsys.readouterr().err


def test_finished_work_stays_when_another_program_holds_its_place(tmp_path, monkeypatch):
    write(tmp_path / "out", "first")
    rename = Path.rename

    def held(source, target):
        if source.name == "out" or target.name == "cohort.csv":
            raise PermissionError(13, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", held)
    monkeypatch.setattr(Path, "replace", held)
    with pytest.raises(OSError, match=r"Excel.*complete, at .*new-"):
        write(tmp_path / "out", "second")
    with pytest.raises(OSError, match="Excel"):
        write_table(tmp_path / "cohort.csv", ["study"], [["one"]])
    assert visible(tmp_path / "out") == ["first"]
    assert visible(next(tmp_path.glob("new-*-out"))) == ["second"]
    assert next(tmp_path.glob("new-*-cohort.csv")).read_text() == "study\none\n"


def test_a_folder_with_only_a_file_managers_notes_is_empty(tmp_path):
    for name in (".DS_Store", "Thumbs.db"):
        (tmp_path / name).touch()
    write(tmp_path, "first")
    assert (tmp_path / "first").is_file()


def test_running_out_of_memory_is_one_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("LVAngioModelLib.cli.sweep.read_sweep", lambda *_: np.empty(2**58))
    assert lvangio(["reconstruct", "sweep.dcm", "--out", str(tmp_path / "volume.nrrd")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "ran out of memory" in line


def test_a_foreign_folder_is_never_overwritten(tmp_path):
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(InputError, match="not an LVMotion result"):
        write(tmp_path, "first")


def test_a_full_disk_leaves_the_earlier_result(tmp_path):
    write(tmp_path / "out", "first")
    with pytest.raises(OSError, match="No space"):
        write(tmp_path / "out", "second", OSError("No space left on device"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert visible(tmp_path / "out") == ["first"]


def test_a_killed_writer_leaves_the_earlier_result(tmp_path, pytestconfig):
    write(tmp_path / "out", "first")
    script = (
        "import os, pathlib, sys\nfrom LVCommon.files.folders import new_result_folder\n"
        "with new_result_folder(pathlib.Path(sys.argv[1]), None) as staging:\n"
        " (staging / 'second').touch(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"], cwd=pytestconfig.rootpath).returncode == 9
    assert visible(tmp_path) == ["out"]
    assert visible(tmp_path / "out") == ["first"]


def test_results_keep_numbers_and_refuse_newer_versions(tmp_path):
    write_results_json(tmp_path, "A", {"volume_ml": np.array([1.5, np.nan])})
    assert read_results_json(tmp_path, "A")["volume_ml"] == [1.5, None]
    with pytest.raises(InputError, match="not a result of B"):
        read_results_json(tmp_path, "B")
    write_results_json(tmp_path, "A", {"format_version": 99})
    with pytest.raises(InputError, match="Update LVMotion"):
        read_results_json(tmp_path, "A")


def test_arrays_refuse_other_kinds_newer_versions_pickles_and_truncation(tmp_path):
    path = tmp_path / "model.npz"
    write_arrays(path, "PDM", 2, {"mean": np.arange(3)})
    assert read_arrays(path, "PDM", 2, ["mean"])["mean"].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="Update LVMotion"):
        read_arrays(path, "PDM", 1)
    with pytest.raises(InputError, match="not an LVMotion detector"):
        read_arrays(path, "detector", 2)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="damaged"):
        read_arrays(path, "PDM", 2)
    np.savez(path, kind="PDM", format_version=1, mean=np.array([{}]))
    with pytest.raises(InputError, match="damaged"):
        read_arrays(path, "PDM", 2)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f4", "i2", "u1"])
def test_a_left_handed_volume_keeps_its_place(tmp_path, dtype):
    matrix = np.array([[0, 2, 0, 5], [1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    write_volume(tmp_path / "v.nrrd", Volume(np.arange(24, dtype=dtype).reshape(2, 3, 4), matrix))
    volume = read_volume(tmp_path / "v.nrrd")
    np.testing.assert_allclose(volume.index_to_lps, matrix)
    assert volume.voxels[1, 2, 3] == 23
    with pytest.raises(InputError, match="limit"):
        read_image(tmp_path / "v.nrrd", most_voxels=23)


@pytest.mark.parametrize("name", ["v.nrrd", "v.nii", "v.nii.gz", "v.mha"])
def test_a_volume_that_does_not_fit_on_the_disk_leaves_nothing(tmp_path, small_disk, name):
    volume = Volume(np.random.default_rng(0).random((30, 30, 30)), np.eye(4))
    with small_disk(), pytest.raises(OSError, match="room"):
        write_volume(tmp_path / name, volume)
    assert not list(tmp_path.iterdir())


def test_a_file_that_changes_between_its_header_and_its_pixels_is_refused(tmp_path):
    dataset, path = pydicom.dcmread(pydicom.data.get_testdata_file("MR_small.dcm", download=False)), tmp_path / "a.dcm"
    dataset.save_as(path)
    os.utime(path, (0, 0))
    header = pixel_header(read_header(path))
    assert np.array_equal(read_pixels(path, header)[0], dataset.pixel_array)
    dataset.PatientName = "A longer name than it had before"
    dataset.save_as(path)
    with pytest.raises(InputError, match="damaged"):
        read_pixels(path, header)


def test_lossless_jpeg_gives_the_stored_values(tmp_path):
    plain, packed = (
        pydicom.dcmread(pydicom.data.get_testdata_file(name, download=False))
        for name in ("MR_small.dcm", "MR_small_jpeg_ls_lossless.dcm")
    )
    packed.RescaleSlope, packed.RescaleIntercept, packed.PhotometricInterpretation = 2, 5, "MONOCHROME1"
    packed.save_as(tmp_path / "packed")
    header = read_header(tmp_path / "packed")
    for _ in range(2):
        np.testing.assert_array_equal(read_pixels(tmp_path / "packed", header), plain.pixel_array[None])
        assert header.PhotometricInterpretation == "MONOCHROME1"

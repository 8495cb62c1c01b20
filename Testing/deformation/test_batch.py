"""Cohorts: one bad study stops nothing, finished work is not repeated, and a cluster gives the same table."""

import csv
import os
import sys

import pytest
from distributed import LocalCluster
from hypothesis import example, given, settings
from hypothesis import strategies as st

from LVCommon.errors import InputError
from LVCommon.files.batch import _input_fingerprint, _without_paths, run_study
from LVCommon.files.manifest import Study
from LVDeformationLib.files.cli import main
from LVDeformationLib.ventricle.geometry import Geometry
from LVDeformationLib.ventricle.ideal import borders_of, ideal_ventricle
from Testing.deformation.studies import write_geometry

HEADER = "Cohort of May\nStudy;Geometry;Method;RR (ms);Surname\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a manifest with these rows, and gives the rows of cohort.csv."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    write_geometry(tmp_path / "inputs" / "good.csv", Geometry.of([borders_of(ideal_ventricle())]))
    (tmp_path / "inputs" / "Doe Jane.csv").write_text("kind,l,p,s\nendo,1,2,oops\n")

    def run(rows, *options):
        (tmp_path / "manifest.csv").write_text(HEADER + rows)
        assert main(["batch", str(tmp_path / "manifest.csv"), "--out", str(tmp_path / "cohort"), *options]) == 0
        with (tmp_path / "cohort" / "cohort.csv").open() as stream:
            return list(csv.DictReader(stream))

    return run


def test_bad_studies_get_a_row_and_only_changed_ones_run_again(run, tmp_path):
    good = "one;inputs\\good.csv;Prior-Mean;800,5;Doe\n"
    bad, escaping, one = run("bad;inputs/Doe Jane.csv;;;\n../x;inputs/good.csv;;;\n" + good)
    assert (bad["quality"], escaping["quality"]) == ("failed", "failed")
    assert "line 2: 'oops'" in bad["message"]
    assert "Doe" not in (tmp_path / "cohort" / "cohort.csv").read_text()
    assert float(one["edv_ml"]) == pytest.approx(ideal_ventricle().cavity_ml, rel=0.02)
    assert float(one["rr_ms"]) == 800.5

    results = tmp_path / "cohort" / "one" / "results.json"
    written = results.stat().st_mtime_ns
    assert run(good)[0]["edv_ml"] == one["edv_ml"]
    assert results.stat().st_mtime_ns == written
    with (tmp_path / "inputs" / "good.csv").open("a") as stream:
        stream.write("\n")
    run(good)
    assert results.stat().st_mtime_ns != written


def test_a_dask_cluster_runs_the_same_manifest(run):
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        one, lost = run(
            "one;inputs/good.csv;prior-mean;800;\nlost;none.csv;;;\n", "--scheduler", cluster.scheduler_address
        )
    assert float(one["edv_ml"]) == pytest.approx(ideal_ventricle().cavity_ml, rel=0.02)
    assert lost["quality"] == "failed"


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("study,geometry\na,g.csv\nA,h.csv", "2 times"),
        ("study,geometry,marker\na,g.csv,m.csv", "Name it 'markers'"),
        ("study,geometry,rr\na,g.csv,0.8", "Name it 'rr_ms'"),
    ],
)
def test_an_ambiguous_manifest_is_refused_before_any_work(tmp_path, capsys, manifest, message):
    (tmp_path / "manifest.csv").write_text(manifest)
    assert main(["batch", str(tmp_path / "manifest.csv"), "--out", str(tmp_path / "cohort")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "cohort").exists()


def test_a_crash_is_a_row_without_the_librarys_last_words(tmp_path, monkeypatch):
    (tmp_path / "BrokenLib/files").mkdir(parents=True)
    (tmp_path / "BrokenLib/files/cli.py").write_text("raise ValueError(\"Invalid value for VR PN: 'Doe^Jane'\")")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    outcome = run_study("Broken", Study("one"), tmp_path / "cohort")
    assert outcome.quality == "failed"
    assert "Doe" not in outcome.message
    assert "Doe" in outcome.shown


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("There is no file {0}/Doe/2. Check the path.", "There is no file [file]. Check the path."),
        ("Permission denied: {0}/Doe/images/Jane 1. Check it.", "Permission denied: [file]. Check it."),
        ("Doe holds too much, and Jane.csv too.", "[file] holds too much, and [file] too."),
        ("The images are of 2 different patients.", "The images are of 2 different patients."),
    ],
)
def test_messages_lose_their_paths_and_keep_their_words(tmp_path, message, kept):
    (tmp_path / "Doe/images").mkdir(parents=True)
    paths = [tmp_path / name for name in ("Doe", "Doe/images", "Doe/2", "Jane.csv")]
    assert _without_paths(message.format(tmp_path), paths) == kept


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*'a.,;"\\/-\n\0 é', "..", "1e999", "x" * 300]), max_size=12).map("".join))
@example("a\0")
@example("x" * 300)
def test_any_manifest_gives_a_table_or_one_message(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "manifest.csv").write_text(f"study,geometry,rr_ms,method\none,{text}", encoding="utf-8")

    def refuse(_module, study, _result):
        assert not any("\0" in str(word) for word in study.arguments)
        raise InputError("Not analyzed.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("LVCommon.files.batch._analyze", refuse)
        status = main(["batch", str(folder / "manifest.csv"), "--out", str(folder / "cohort")])
    assert (status, (folder / "cohort/cohort.csv").exists()) in ((0, True), (2, False))


def test_a_foreign_folder_is_not_made_a_cohort(tmp_path, capsys):
    (tmp_path / "manifest.csv").write_text("study,geometry\na,g.csv")
    assert main(["batch", str(tmp_path / "manifest.csv"), "--out", str(tmp_path)]) == 2
    assert "not an LVMotion cohort" in capsys.readouterr().err


def test_a_change_in_a_file_that_an_input_names_is_a_change(tmp_path):
    (tmp_path / "image.nhdr").write_text("NRRD0004\ndata file: my image.raw\n")
    study, fingerprints = Study("one", ("--images", tmp_path / "image.nhdr")), set()
    for content in (b"1", b"2"):
        (tmp_path / "my image.raw").write_bytes(content)
        fingerprints.add(_input_fingerprint("LVDeformation", study))
    assert len(fingerprints) == 2

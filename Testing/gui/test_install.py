"""Each way of installing: CMake, the archive, and drag-and-drop."""

import ast
import json
import os
import shutil
import subprocess
import zipfile

import pytest

from Resources import package
from Testing.harness.processes import REPOSITORY, run_python

MODULES_FOLDER = "lib/Slicer-5.12/qt-scripted-modules"
WALKS = [
    "Testing/gui/test_deformation_panel.py::test_sample_data_to_export",
    "Testing/gui/test_angio_panel.py::test_sample_data_to_export",
]
REAL_WALK = "Testing/gui/test_deformation_panel.py::test_a_real_study_from_slicers_importer"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The one top folder of the archive that the packaging command builds."""
    folder = tmp_path_factory.mktemp("dist")
    run_python("Resources/package.py", "--out", folder)
    shutil.unpack_archive(next(folder.glob("*.zip")), folder / "unpacked")
    (top,) = (folder / "unpacked").iterdir()
    return top


def test_the_archive_has_slicers_layout_and_every_file(unpacked):
    description = (unpacked / "share/Slicer-5.12/LVMotion.s4ext").read_text(encoding="utf-8")
    assert "contributors LVMotion developers\n" in description
    sources = [name for folder in ("LVCommon", *package.MODULES) for name in files_in(REPOSITORY / folder)]
    shipped = [name for name in sources if "__pycache__" not in name and name != "CMakeLists.txt"]
    assert len(files_in(unpacked / MODULES_FOLDER)) == len([name for name in shipped if ".egg-info" not in name])
    assert {path.stem for path in (unpacked / MODULES_FOLDER).glob("*.py")} == set(package.MODULES)


def test_the_macos_archive_names_the_revision(tmp_path):
    with zipfile.ZipFile(package.build_archive(tmp_path, "5.12", 34567)) as archive:
        names = {name.split("/", 1)[1] for name in archive.namelist()}
    root = "Slicer.app/Contents/Extensions-34567/LVMotion"
    assert {f"{root}/share/Slicer-5.12/LVMotion.s4ext", f"{root}/{MODULES_FOLDER}/LVCommon/__init__.py"} <= names


def test_cmake_installs_the_same_files_as_the_archive(tmp_path):
    if not shutil.which("cmake"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("CMake is not installed")
    options = [f"-DSlicer_DIR={REPOSITORY / 'Testing/harness/cmake'}", "-DBUILD_TESTING=ON"]
    configured = subprocess.run(
        ["cmake", "-S", REPOSITORY, "-B", tmp_path, *options], capture_output=True, text=True, check=False
    )
    assert configured.returncode == 0, configured.stderr
    assert files_in(tmp_path / "qt-scripted-modules") == set(package.installed_files())


def test_the_catalog_entry_meets_the_rules_of_the_extensions_index():
    entry, settings = json.loads(package.catalog_entry()), package.metadata()
    assert entry["category"] == "Cardiac"
    assert entry["scm_url"].endswith("/SlicerLVMotion.git")
    files = settings["HOMEPAGE"].replace("github.com", "raw.githubusercontent.com") + "/main/"
    for url in (settings["ICONURL"], *settings["SCREENSHOTURLS"].split()):
        assert (REPOSITORY / url.removeprefix(files)).is_file()


def test_dropping_the_folder_on_slicer_finds_both_modules():
    found = set()
    for path in (*REPOSITORY.glob("*.py"), *REPOSITORY.glob("*/*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef) and node.name == path.stem:
                assert [base.id for base in node.bases] == ["ScriptedLoadableModule"]
                found.add(path)
    assert found == {REPOSITORY / name / f"{name}.py" for name in package.MODULES}
    for path in found:
        assert path.read_bytes().isascii()
        assert list(path.parent.glob("*.py")) == [path]
        assert (path.parent / "Resources/Icons" / f"{path.stem}.png").is_file()


@pytest.mark.usefixtures("application")
def test_start_up_finds_the_shared_library_and_imports_nothing_heavy():
    script = """
import sys
from Testing.harness import graphics
graphics.prepare()
from Testing.harness.application import REPOSITORY, application
started = application()
sys.path = [folder for folder in sys.path if not folder.startswith(str(REPOSITORY)) or "site-packages" in folder]
before = set(sys.modules)
for name in ("LVDeformation", "LVAngioModel"):
    started.load_module(name)
print(*sorted(set(sys.modules) - before))
"""
    loaded = run_python("-c", script).split()
    light = "errors files files.versions panel panel.widget scene scene.folders scene.legends scene.opening scene.state"
    assert loaded == ["LVAngioModel", "LVCommon", *(f"LVCommon.{name}" for name in light.split()), "LVDeformation"]


@pytest.mark.usefixtures("application")
def test_the_panels_work_from_the_unpacked_archive(unpacked):
    walks = [*WALKS, REAL_WALK] if os.environ.get("LVMOTION_DATA") else WALKS
    script = f"""
import sys, pytest
status = pytest.main(["-q", "-p", "no:cacheprovider", "-o", "pythonpath=", *{walks!r}])
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("LV")]
assert files and all("qt-scripted-modules" in file for file in files), files
sys.exit(status)
"""
    assert f"{len(walks)} passed" in run_python("-c", script, modules=unpacked / MODULES_FOLDER)

"""What `pip install` takes."""

import tomllib


def test_every_file_of_the_libraries_goes_into_the_wheel(pytestconfig):
    root = pytestconfig.rootpath
    patterns = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]["*"]
    libraries = [root / "LVCommon", *root.glob("LV*/LV*Lib")]
    packages = [marker.parent for library in libraries for marker in library.rglob("__init__.py")]
    taken = {file for package in packages for pattern in ("*.py", *patterns) for file in package.glob(pattern)}
    present = {file for library in libraries for file in library.rglob("*.*") if file.suffix != ".pyc"}
    present -= {library / "CMakeLists.txt" for library in libraries}
    assert present == taken

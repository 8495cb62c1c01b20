"""Build the archive for Slicer's "Install from file", and the entry for its extension catalog. Needs only Python."""

import argparse
import re
import zipfile
from pathlib import Path

NAME = "LVMotion"
REPOSITORY = Path(__file__).resolve().parents[1]
MODULES = ("LVDeformation", "LVAngioModel")
SHIPPED_SUFFIXES = (".py", ".css", ".npz", ".png", "LICENSE.txt")


def metadata() -> dict[str, str]:
    """The ``EXTENSION_...`` settings of the top CMake file, without that prefix."""
    text = (REPOSITORY / "CMakeLists.txt").read_text(encoding="utf-8")
    return dict(re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)$', text, flags=re.MULTILINE))


def installed_files() -> dict[str, Path]:
    """The source of each file of Slicer's ``qt-scripted-modules`` folder, into which all modules are merged."""
    roots = {REPOSITORY / "LVCommon": REPOSITORY, **{REPOSITORY / name: REPOSITORY / name for name in MODULES}}
    return {
        path.relative_to(root).as_posix(): path
        for folder, root in roots.items()
        for path in sorted(folder.rglob("*"))
        if path.name.endswith(SHIPPED_SUFFIXES)
    }


def description() -> str:
    """The text of the ``.s4ext`` file."""
    settings = metadata()
    keys = ("HOMEPAGE", "CATEGORY", "CONTRIBUTORS", "DESCRIPTION", "ICONURL", "SCREENSHOTURLS", "DEPENDS")
    lines = ["scm git", f"scmurl {settings['HOMEPAGE']}.git", *(f"{key.lower()} {settings[key]}" for key in keys)]
    return "\n".join([*lines, "enabled 1", ""])


def catalog_entry() -> str:
    """The text of the file that lists the extension in the Extensions Index."""
    template = (REPOSITORY / "Resources" / f"{NAME}.json.in").read_text(encoding="utf-8")
    return re.sub(r"@EXTENSION_(\w+)@", lambda match: metadata()[match[1]], template)


def build_archive(folder: Path, slicer_version: str, macos_revision: int | None) -> Path:
    """Write the archive into `folder` and return its path."""
    top = f"{NAME}-Slicer-{slicer_version}" + (f"-macos-{macos_revision}" if macos_revision else "")
    root = f"{top}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}" if macos_revision else top
    contents = {
        f"{root}/share/Slicer-{slicer_version}/{NAME}.s4ext": description().encode(),
        f"{root}/share/Slicer-{slicer_version}/{NAME}-LICENSE.txt": (REPOSITORY / "LICENSE").read_bytes(),
    }
    for name, source in installed_files().items():
        contents[f"{root}/lib/Slicer-{slicer_version}/qt-scripted-modules/{name}"] = source.read_bytes()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{top}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return path


def _major_and_minor(text: str) -> str:
    if not (match := re.fullmatch(r"(\d+\.\d+)(\.\d+)*", text)):
        raise argparse.ArgumentTypeError("give a version such as 5.12")
    return match[1]


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=REPOSITORY / "dist", help="folder to write to (default: dist)")
    parser.add_argument("--slicer-version", type=_major_and_minor, default="5.12", help="default: %(default)s")
    parser.add_argument(
        "--macos-revision", type=int, help="build for macOS: the value of slicer.app.revision in Slicer's console"
    )
    arguments = parser.parse_args()
    try:
        archive = build_archive(arguments.out, arguments.slicer_version, arguments.macos_revision)
        (arguments.out / f"{NAME}.json").write_text(catalog_entry(), encoding="utf-8")
    except OSError as error:
        parser.exit(2, f"Cannot write to {arguments.out}: {error.strerror}. Choose another --out.\n")
    print(f"{archive}\nIn Slicer: View > Extensions Manager > Install from file, then restart.")


if __name__ == "__main__":
    main()

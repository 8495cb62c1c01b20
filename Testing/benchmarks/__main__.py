"""Time every feature through every interface, and the peers beside them. Needs Linux or macOS for peak memory.

Each job runs in a process of its own, so that start-up and memory are its own. This process stays small, since a child
inherits its parent's peak memory.
"""

import argparse
import compileall
import csv
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path

from Testing.harness.processes import REPOSITORY, python_environment

SIZES = ("small", "large")
SUBJECTS = {"small": 6, "large": 150}
DEFORMATION, ANGIO = "LVDeformationLib.cli.main", "LVAngioModelLib.cli.main"
MODULES = ("LVDeformation", "LVAngioModel")
COHORT_STUDIES = 100
REPEATS = 3
SMALL_VOLUME = "--size 256 --voxel-mm 0.75"
MAXRSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10


def run(folder, code, *arguments, python=sys.executable):
    """The process's output, its wall time in s and its peak memory in MB."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        command = [python, "-c", code, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=folder, env=python_environment(), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(errors.read())
        return output.read(), seconds, usage.ru_maxrss / MAXRSS_PER_MB


def command(folder, module, words, before=lambda: None):
    """Prints and returns the median time. `before` is called ahead of each run."""
    code, runs = f"import sys; from {module} import main; sys.exit(main())", []
    for _ in range(REPEATS):
        before()
        runs.append(run(folder, code, *words.split())[1:])
    seconds, memory = sorted(runs)[REPEATS // 2]
    name = "lvdeformation" if module == DEFORMATION else "lvangio"
    print(f"| {folder.name} | `{name} {words}` | {seconds:.2f} s | {memory:.0f} MB |", flush=True)
    return seconds


def job(folder, module, function, repeats=REPEATS, python=sys.executable):
    """Runs a function that prints a line for each thing it times; see `timing.timed`. Gives each line's median."""
    code = f"from Testing.benchmarks.{module} import {function}; {function}()"
    outputs, _, memories = zip(*(run(folder, code, python=python) for _ in range(repeats)), strict=True)
    tables = [[line for line in output.splitlines() if line.startswith("| ")] for output in outputs]
    medians = [sorted(lines, key=seconds_in)[repeats // 2] for lines in zip(*tables, strict=True)]
    for line in medians:
        print(f"| {folder.name} {line} {max(memories):.0f} MB |", flush=True)
    return list(map(seconds_in, medians))


def seconds_in(line):
    """Zero for a figure that is no time."""
    found = re.search(r"([0-9.]+) (m?s) \|$", line)
    return float(found[1]) / (1000 if found[2] == "ms" else 1) if found else 0


def commands(folder, options):
    if "LVDeformation" in options.modules:
        deformation_commands(folder)
    if "LVAngioModel" in options.modules:
        angio_commands(folder)


def deformation_commands(folder):
    command(folder, DEFORMATION, "--help")
    command(folder, DEFORMATION, "analyze --images cine --out unaided")
    command(folder, DEFORMATION, "analyze --geometry geometry.csv --images cine --out tracked")
    command(folder, DEFORMATION, "analyze --geometry geometry.csv --markers markers.csv --out marked")
    command(folder, DEFORMATION, "analyze --geometry geometry.csv --images tagged --out tags")
    command(folder, DEFORMATION, "analyze --echo-views views.csv --out echo2d")
    command(folder, DEFORMATION, "analyze --echo a4c a4c.dcm --echo a2c a2c.dcm --echo a3c a3c.dcm --out unclicked")
    command(folder, DEFORMATION, "analyze --geometry geometry.csv --images echo.nrrd --modality echo --out echo3d")
    shutil.rmtree(folder / "database", ignore_errors=True)
    for subject in range(SUBJECTS[folder.name]):
        shutil.copytree(folder / ("tags", "echo2d")[subject % 2], folder / f"database/{subject}", copy_function=os.link)
    command(folder, DEFORMATION, "pdm train database --out own.npz")


def angio_commands(folder):
    volume = SMALL_VOLUME if folder.name == "small" else "--size 512"
    command(folder, ANGIO, "--help")
    command(folder, ANGIO, "analyze sweep.dcm --out angio")
    command(folder, ANGIO, f"reconstruct sweep.dcm {volume} --out still.nrrd")
    command(folder, ANGIO, f"reconstruct sweep.dcm {volume} --phase 0.35 --result angio --out sharp.nrrd")


def scene(folder, options):
    if "LVDeformation" in options.modules:
        job(folder, "scene", "deformation_logic")
        job(folder, "scene", "deformation_panel")
    if "LVAngioModel" in options.modules:
        for function in ("angio_logic", "angio_panel"):
            job(folder, "scene", function)


def steps(folder, options):
    if "LVDeformation" in options.modules:
        job(folder, "steps", "deformation_steps")


def network(folder, options):
    if "LVDeformation" not in options.modules:
        return
    if not options.torch:
        print(f"| {folder.name} | The network beside PyTorch | Not run: install it, or give --torch | |")
        return
    job(folder, "network", "record_pictures", 1)
    job(folder, "network", "ours")
    job(folder, "network", "theirs", python=options.torch)


def cohort(folder, options):
    if folder.name != "small" or "LVDeformation" not in options.modules:
        return
    patients = sorted(options.acdc.resolve().glob("patient*")) if options.acdc else []
    if not patients:
        print("| acdc | A cohort | Not run: set LVMOTION_DATA, or give --acdc | |")
        return
    own = folder.with_name(f"acdc-{len(patients)}-patients")
    shutil.rmtree(own, ignore_errors=True)
    own.mkdir()
    with (own / "manifest.csv").open("w", encoding="utf-8", newline="") as stream:
        rows = zip(range(COHORT_STUDIES), cycle(patients), cycle("AB"))
        csv.writer(stream).writerows([("study", "images", "group"), *rows])
    words = "batch manifest.csv --out cohort --keep group"
    command(own, DEFORMATION, words, before=lambda: shutil.rmtree(own / "cohort", ignore_errors=True))
    command(own, DEFORMATION, words)  # Every study is now unchanged.
    job(own, "cohort", "page", 1)


def peers(folder, options):
    if folder.name == "small" and "LVAngioModel" in options.modules:
        (rtk_seconds,) = job(folder, "rtk", "rtk_ideal_fdk")
        for words in (f"reconstruct sweep.dcm {SMALL_VOLUME} --out still.nrrd", "analyze sweep.dcm --out angio"):
            ratio = rtk_seconds / command(folder, ANGIO, words)
            print(f"| {folder.name} | RTK's time over that command's | {ratio:.1f} | |", flush=True)
        for function in ("our_fdk", "our_compensated_fdk"):
            job(folder, "steps", function)
        for function in ("rtk_fdk", "rtk_compensated_fdk", "rtk_agreement"):
            job(folder, "rtk", function, 1)
        job(folder, "steps", "machine_limits")


def real_study(folder, options):
    if folder.name == "small" and "LVDeformation" in options.modules and (data := os.environ.get("LVMOTION_DATA")):
        real = folder.with_name("cine-mr-bivme")
        real.mkdir(exist_ok=True)
        for name, target in (("cine", "dicom"), ("geometry.txt", "guidepoints/GPFile_000.txt")):
            (real / name).unlink(missing_ok=True)
            (real / name).symlink_to(Path(data, real.name, target).resolve())
        command(real, DEFORMATION, "analyze --images cine --out unaided")
        command(real, DEFORMATION, "analyze --geometry geometry.txt --images cine --out tracked")
        job(real, "steps", "tracking")
        job(real, "scene", "deformation_panel")
        network(real, options)
        if find_spec("itk"):
            job(real, "elastix", "tracking_beside_elastix", 1)
        else:
            print(f"| {real.name} | Tracking beside elastix | Not run: install the 'benchmark' extra | |")


def main():
    groups = {group.__name__: group for group in (commands, scene, steps, network, cohort, peers, real_study)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--folder", type=Path, default=REPOSITORY / "build" / "benchmark", help="keeps the inputs")
    parser.add_argument("--modules", nargs="+", choices=MODULES, default=MODULES)
    parser.add_argument("--torch", default=find_spec("torch") and sys.executable, help="a Python that has PyTorch")
    acdc = (data := os.environ.get("LVMOTION_DATA")) and Path(data, "cine-mr-acdc")
    parser.add_argument("--acdc", type=Path, default=acdc or None, help="ACDC's patients, repeated to make a cohort")
    options = parser.parse_args()
    kernels = os.environ.get("OPENBLAS_CORETYPE", "the processor's own")
    print(
        f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}, BLAS kernels: {kernels}\n"
    )
    print("| Input | Work | Time | Peak memory of the process |\n|---|---|---|---|")
    for source in ("LVCommon", "LVDeformation", "LVAngioModel"):
        compileall.compile_dir(REPOSITORY / source, quiet=1)  # As an installed package is.
    for size in options.sizes:
        folder = options.folder.resolve() / size
        folder.mkdir(parents=True, exist_ok=True)
        if "LVAngioModel" in options.modules and not (folder / "sweep.dcm").exists():
            job(folder, "inputs", "write_inputs", 1)
        if not (folder / "markers.csv").exists():
            job(folder, "inputs", "write_cine_inputs", 1)
        if not (folder / "views.csv").exists():
            job(folder, "echo_inputs", "write_echo_and_tags", 1)
        for name in options.only:
            groups[name](folder, options)


main()

"""Run the demos, tests, checks, benchmark or desktop walk from a checkout, installing what they need in ``.venv``."""

import argparse
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

# For each task: the extras it installs, and the commands it runs.
TASKS = {
    "demo": (
        "",
        [
            ["lvdeformation", "demo", "--out", "demo-results/deformation"],
            ["lvangio", "demo", "--out", "demo-results/angio"],
        ],
    ),
    "test": ("[test]", [["pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile"]]),
    "lint": ("[test,lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
    "benchmark": ("[test,benchmark]", [["python", "-m", "Testing.benchmarks"]]),
}


def install(extras: str) -> None:
    """Install the project with these extras, unless that was done since ``pyproject.toml`` last changed."""
    stamp = ENVIRONMENT / f"installed{extras}"
    project = (ROOT / "pyproject.toml").read_bytes()
    if stamp.is_file() and stamp.read_bytes() == project:
        return
    print(f"Installing LVMotion{extras} into {ENVIRONMENT.name} (first time only)", flush=True)
    if not any(SCRIPTS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    run(["python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".{extras}"])
    stamp.write_bytes(project)


def run(command: list[str]) -> None:
    """Run a program of the environment, and stop with its status if it fails."""
    status = subprocess.call([SCRIPTS / command[0], *command[1:]], cwd=ROOT)
    if status:
        sys.exit(status)


def main() -> None:
    """Run the task named on the command line. Further arguments go to its last command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=[*TASKS, "desktop"])
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to pytest, the benchmark or the walk")
    options = parser.parse_args()
    if options.task == "desktop":
        # The walk runs in Slicer's own Python, so there is nothing to install.
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        sys.exit(subprocess.call([sys.executable, "-m", "Testing.desktop", *options.arguments], env=environment))
    extras, commands = TASKS[options.task]
    install(extras)
    for command in [*commands[:-1], commands[-1] + options.arguments]:
        run(command)


if __name__ == "__main__":
    main()

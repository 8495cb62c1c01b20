"""The sweep that a command's arguments name."""

import sys
from argparse import Namespace

from LVAngioModelLib.cli.main import sweep_options
from LVAngioModelLib.files.sweep import read_sweep
from LVAngioModelLib.sweep.sweep import Sweep


def read_noted_sweep(arguments: Namespace) -> Sweep:
    """Read it, and print its notes."""
    sweep = read_sweep(arguments.sweep, sweep_options(arguments))
    for note in sweep.notes:
        print(f"Note: {note}", file=sys.stderr)
    return sweep

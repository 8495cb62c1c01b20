"""The arguments of ``lvangio``. What does the work is imported late, so that ``--help`` is quick."""

import argparse
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from LVAngioModelLib.files.sweep_options import INTENSITIES, POLARITIES, SweepOptions
from LVAngioModelLib.methods import METHODS
from LVCommon.cli.arguments import Parser, add_body_arguments, finite_number, new_parser, positive_number
from LVCommon.cli.command import add_batch_command, imported_late, run_command


def main(argv: Sequence[str] | None = None) -> int:
    """Run ``lvangio`` and return its exit status."""
    parser = new_parser("lvangio", "A beating model of the left ventricle from one rotation of a C-arm.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    demo = _add_command(commands, "demo", "simulate a sweep, analyze it, and show the result beside the truth")
    demo.add_argument("--out", type=Path, required=True, metavar="DIR", help="the result folder")
    analyze = _add_analyze(commands)
    _add_reconstruct(commands)
    _add_overlay(commands)
    _add_detector(commands)
    _add_networks(commands)
    add_batch_command(commands, "LVAngioModel", analyze)
    return run_command(parser, argv)


def analyze_parser() -> Parser:
    """Return a parser of the arguments of ``analyze``, which are also the columns of a manifest."""
    return _add_analyze(Parser(prog="lvangio").add_subparsers())


def _add_command(commands: Any, name: str, summary: str, module: str | None = None) -> Parser:
    parser: Parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(run=imported_late(f"LVAngioModelLib.cli.{module or name}", name))
    return parser


def phase(text: str) -> float:
    """An argument type: a part of the beat."""
    if not 0 <= finite_number(text) <= 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a part of the beat, from 0 to 1")
    return float(text)


def _add_analyze(commands: Any) -> Parser:
    parser = _add_command(commands, "analyze", "fit the beating ventricle, and measure its volumes and wall motion")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the result folder")
    parser.add_argument("--method", choices=METHODS, default=METHODS[0], help="default: %(default)s")
    add_sweep_arguments(parser)
    group = parser.add_argument_group("in place of an automatic step")
    group.add_argument(
        "--ventricle-point", type=finite_number, nargs=3, metavar=("L", "P", "S"), help="mm: a point in the cavity"
    )
    group.add_argument("--beats", metavar="LIST", help="the beats to fit, such as 0,3-5 or all (default: sinus)")
    group.add_argument("--skip-views", metavar="LIST", help="views to leave out, such as 0-12,40")
    group.add_argument("--volume", type=Path, metavar="FILE", help="the scanner's own reconstruction of this sweep")
    group.add_argument("--segmentation", type=Path, metavar="FILE", help="a label volume of the static cavity")
    group.add_argument("--outlines", type=Path, metavar="FILE", help="CSV of view,column,row: borders on some views")
    group.add_argument("--detector", type=Path, metavar="FILE", help="a border detector from 'detector train'")
    add_body_arguments(parser)
    return parser


def _add_reconstruct(commands: Any) -> None:
    parser = _add_command(commands, "reconstruct", "reconstruct a volume, ungated or sharp at one phase of the beat")
    parser.add_argument("--out", type=Path, required=True, metavar="VOLUME.nrrd", help="attenuation per mm")
    parser.add_argument("--size", type=int, metavar="N", help="voxels a side (default: 256)")
    parser.add_argument("--voxel-mm", type=positive_number, metavar="S", help="default: span the field of view")
    parser.add_argument("--phase", type=phase, metavar="P", help="hold the heart still here: 0 to 1 from the R wave")
    parser.add_argument(
        "--result", type=Path, metavar="DIR", help="with --phase: this sweep's analysis, if there is one"
    )
    add_sweep_arguments(parser)


def _add_overlay(commands: Any) -> None:
    parser = _add_command(commands, "overlay", "draw the model on a fluoroscopy run, or on its own sweep")
    parser.add_argument("result", type=Path, metavar="RESULT", help="the folder that analyze wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for PNG frames and outlines.csv")
    parser.add_argument("--own-sweep", action="store_true", help="SWEEP is the one analyzed, not a fluoroscopy run")
    parser.add_argument("--phase", type=phase, metavar="P", help="one phase for every frame, for a run without ECG")
    parser.add_argument(
        "--table-shift",
        type=finite_number,
        nargs=3,
        metavar=("L", "P", "S"),
        help="mm that the patient has moved since",
    )
    add_sweep_arguments(parser)


def _add_detector(commands: Any) -> None:
    detector = commands.add_parser("detector", help="train a boosting tree, the border detector of Chen's method")
    actions = detector.add_subparsers(required=True, metavar="ACTION")
    parser = _add_command(actions, "train", "train it on outlined sweeps, simulated ones or both", "training")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the detector, a .npz file")
    parser.add_argument(
        "--outlined",
        type=Path,
        nargs="+",
        action="append",
        default=[],
        metavar="FILE",
        help="SWEEP OUTLINES.csv [GEOMETRY]; repeat for each sweep",
    )
    parser.add_argument("--patient-axes", metavar="XYZ", help="where each GEOMETRY's x, y and z point, such as LPS")
    parser.add_argument("--simulated", type=int, metavar="N", help="simulated sweeps to add (default: as shipped)")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s, as shipped")


def _add_networks(commands: Any) -> None:
    networks = commands.add_parser("networks", help="rebuild the networks that find the ventricle and its borders")
    actions = networks.add_subparsers(required=True, metavar="ACTION")
    parser = _add_command(actions, "train", "train both on simulated patients; needs PyTorch", "network_training")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a folder for the two .npz files")
    parser.add_argument("--patients", type=int, default=420, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--length", type=positive_number, default=1.0, metavar="X", help="steps, as a multiple of the shipped networks'"
    )


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the positional ``sweep`` and an option for each field of `SweepOptions`."""
    parser.add_argument("sweep", type=Path, metavar="SWEEP", help="an XA DICOM file, or an image stack with --geometry")
    group = parser.add_argument_group("what the sweep's file lacks or gets wrong")
    group.add_argument("--geometry", type=Path, metavar="FILE", help="RTK XML, CONRAD or plain projection matrices")
    group.add_argument("--keep-geometry", action="store_true", help="do not correct the detector offset from the views")
    group.add_argument("--patient-axes", metavar="XYZ", help="where the geometry's x, y and z point, such as LPS")
    group.add_argument("--r-peaks", type=Path, metavar="FILE", help="R peaks in ms from the first view, or an ECG")
    group.add_argument("--no-ecg", action="store_true", help="ignore the file's ECG: find the beats in the images")
    group.add_argument("--frame-ms", type=positive_number, metavar="T", help="time between views")
    group.add_argument("--pixel-mm", type=positive_number, metavar="S", help="pixel size at the detector")
    group.add_argument("--source-isocenter-mm", type=positive_number, metavar="D", help="from source to isocenter")
    group.add_argument("--source-detector-mm", type=positive_number, metavar="D", help="from source to detector")
    group.add_argument("--intensity", choices=INTENSITIES, help="how stored values relate to the beam")
    group.add_argument("--polarity", choices=POLARITIES, help="how contrast agent looks in the stored values")


def sweep_options(arguments: argparse.Namespace) -> SweepOptions:
    """The options that `add_sweep_arguments` collected."""
    return SweepOptions(**{field.name: getattr(arguments, field.name) for field in fields(SweepOptions)})

"""What ``lvangio analyze`` does with its arguments."""

from argparse import Namespace
from pathlib import Path

from LVAngioModelLib.beats.beats import Selection
from LVAngioModelLib.cli.main import sweep_options
from LVAngioModelLib.files.detector import read_detector
from LVAngioModelLib.files.outlines import read_outlines
from LVAngioModelLib.files.results import MODULE, summary, write_result
from LVAngioModelLib.files.sweep import read_sweep
from LVAngioModelLib.files.xa.folder import X_RAY_MODALITIES
from LVAngioModelLib.measures.analysis import Analysis
from LVAngioModelLib.measures.function import Measures
from LVAngioModelLib.pipeline import Pipeline
from LVAngioModelLib.static.finder import Landmarks
from LVCommon.cli.command import console_progress, print_indexed, print_warnings
from LVCommon.files.body_size import find_body_surface
from LVCommon.files.dicom import folder_of_index
from LVCommon.files.folders import check_result_destination
from LVCommon.progress import part
from LVCommon.volume import Volume

HEADLINES = (("EDV", "edv_ml", "ml"), ("ESV", "esv_ml", "ml"), ("EF", "ef_percent", "%"))


def analyze(arguments: Namespace) -> None:
    check_result_destination(arguments.out, MODULE)
    progress, detector = console_progress(), arguments.detector and read_detector(arguments.detector)
    selection = Selection.from_text(arguments.beats, arguments.skip_views)
    landmarks = Landmarks(arguments.ventricle_point)
    volume, segmentation = (path and _read_volume(path) for path in (arguments.volume, arguments.segmentation))
    progress(0, "Reading the sweep")
    sweep = read_sweep(arguments.sweep, sweep_options(arguments))
    body = find_body_surface(
        [folder_of_index(arguments.sweep)], X_RAY_MODALITIES, arguments.height_cm, arguments.weight_kg
    )
    outlines = arguments.outlines and read_outlines(arguments.outlines, sweep)
    pipeline = Pipeline(sweep, volume, segmentation, landmarks)
    analysis = pipeline.run(detector, arguments.method, outlines, part(progress, 0.1, 0.95), selection=selection)
    analysis = body.applied_to(analysis)
    progress(0.95, "Writing the result")
    write_result(arguments.out, analysis, sweep)
    print_headlines(analysis)


def print_headlines(analysis: Analysis, truth: Measures | None = None) -> None:
    """Print the volumes and the EF with their intervals, and the warnings."""
    values, intervals = analysis.measures.values, analysis.measures.intervals
    for name, key, unit in HEADLINES:
        interval = "  (95%: {:.1f} to {:.1f})".format(*intervals[key]) if key in intervals else ""
        known = f"  truth: {truth.values[key]:.1f}" if truth else ""
        print(f"{name:<4}{values[key]:6.1f} {unit:<2}{interval}{known}")
    print_indexed(summary(analysis))
    for note in analysis.notes:
        print(f"Note: {note}")
    print_warnings(analysis.warnings)


def _read_volume(path: Path) -> Volume:
    # SimpleITK takes a while to import, and the usual analysis does not need it.
    from LVCommon.files.images import read_volume

    return read_volume(path)

"""``lvdeformation demo``: a simulated cine study, analyzed from its images alone."""

import argparse

from LVCommon.files.command import console_progress
from LVCommon.files.folders import check_result_destination
from LVCommon.progress import part
from LVDeformationLib.files.commands import HEADLINES, analyze_into, describe, print_notes
from LVDeformationLib.files.pdm import read_pdm
from LVDeformationLib.files.results import MODULE
from LVDeformationLib.measures.measures import measure
from LVDeformationLib.phantom.cine import cine_phantom, phantom_heart
from LVDeformationLib.pipeline import Pipeline
from LVDeformationLib.segmentation.segmenter import shipped_segmenter
from LVDeformationLib.ventricle.geometry import Geometry
from LVDeformationLib.ventricle.ideal import borders_of


def run_demo(arguments: argparse.Namespace) -> None:
    """Write the result folder, and print the estimates beside the truth."""
    check_result_destination(arguments.out, MODULE)
    progress, heart = console_progress(), phantom_heart()
    study = cine_phantom(heart, progress=part(progress, 0, 0.4))
    pipeline = Pipeline(None if shipped_segmenter() else Geometry((borders_of(heart.ventricle),)), read_pdm(), study)
    result = analyze_into(arguments.out, pipeline, part(progress, 0.4, 1))
    truth = measure(heart.motion(), result.measures.time_ms).totals
    print(f"{'':20}{'Truth':>7}  Estimate")
    for name, title in HEADLINES.items():
        print(f"{title:20}{truth[name].value:7.1f}   {describe(result.measures.totals[name])}")
    print("This heart comes from the simulator behind the prior and the network, so real studies agree less well.")
    print_notes(result, arguments.out)

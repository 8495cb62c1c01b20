"""RTK's short-scan FDK on the same views, matrices, grid and filter window. Its import is not timed."""

from dataclasses import replace

import itk
import numpy as np
from itk import RTK
from scipy.ndimage import binary_erosion

from LVAngioModelLib import read_sweep
from LVAngioModelLib.beats.rhythm import beats_from_peaks
from LVAngioModelLib.reconstruction.fdk import reconstruct
from LVAngioModelLib.reconstruction.grid import cubic_grid
from LVAngioModelLib.simulation.scanner import DETECTOR_MM
from LVAngioModelLib.sweep.projection import focal_lengths, sources
from Testing.benchmarks.steps import calibrated_sweep
from Testing.benchmarks.timing import report, timed
from Testing.phantoms.ellipsoids import line_integrals

# RTK turns about y, which its Parker weights need down the rows.
LPS_TO_RTK = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
IMAGE = itk.Image[itk.F, 3]
FIELD, FIELDS = (itk.Image[itk.Vector[itk.F, 3], dimension] for dimension in (3, 4))
PHASES, FIELD_SIDE = 26, 32
# The two extend truncated rows differently, so agreement is measured on an object that fits the detector.
WHOLE_OBJECT = (
    ((0, 0, 0), (100, 80, 75), 0.02),
    ((30, -15, 10), (35, 25, 40), 0.02),
    ((0, 55, 0), (12, 12, 30), 0.015),
)


def rtk_geometry(sweep, pixel_mm):
    geometry = RTK.ThreeDCircularProjectionGeometry.New()
    for matrix, source, focal in zip(
        sweep.matrices, sources(sweep.matrices), focal_lengths(sweep.matrices), strict=True
    ):
        along_row, down_column, to_corner = (LPS_TO_RTK @ np.linalg.inv(matrix[:, :3])).T * focal[0]
        place = LPS_TO_RTK @ source
        assert geometry.AddProjection(
            *(v.tolist() for v in (place, place + pixel_mm * to_corner, along_row, down_column))
        )
    return geometry


def rtk_filter(sweep, grid):
    """The FDK filter, not yet run, and the objects that it needs kept."""
    pixel_mm = DETECTOR_MM[0] / sweep.shape[0]
    geometry, views = rtk_geometry(sweep, pixel_mm), itk.image_from_array(sweep.projections)
    views.SetSpacing([pixel_mm, pixel_mm, 1])
    empty = itk.image_from_array(np.zeros((grid.size,) * 3, np.float32))
    empty.SetSpacing([grid.voxel_mm] * 3)
    empty.SetOrigin((LPS_TO_RTK @ grid.center - grid.voxel_mm * (grid.size - 1) / 2).tolist())
    parker = RTK.ParkerShortScanImageFilter[IMAGE].New(Input=views, Geometry=geometry)
    fdk = RTK.FDKConeBeamReconstructionFilter[IMAGE].New(Geometry=geometry)
    fdk.SetInput(0, empty)
    fdk.SetInput(1, parker.GetOutput())
    fdk.GetRampFilter().SetHannCutFrequency(2 * sweep.pixel_mm / grid.voxel_mm)
    return fdk, (parker, empty)


def rtk_ideal_fdk():
    """On an ideal circle RTK has a faster back-projector."""
    sweep = read_sweep("sweep.dcm")
    fdk, _kept = rtk_filter(sweep, cubic_grid(sweep, 256, 0.75))
    timed("RTK: FDK into 256³ of 0.75 mm, on an ideal circle", fdk.Update)


def rtk_fdk():
    fdk, _kept = rtk_filter(*calibrated_sweep())
    timed("RTK: FDK into 256³", fdk.Update)


def rtk_compensated_fdk():
    sweep, grid = calibrated_sweep()
    fdk, (_parker, empty) = rtk_filter(sweep, grid)
    # Its cost does not depend on the field's values.
    fields = itk.image_from_array(np.ones((PHASES, *(FIELD_SIDE,) * 3, 3), np.float32), ttype=FIELDS)
    fields.SetSpacing([grid.size * grid.voxel_mm / (FIELD_SIDE - 1)] * 3 + [1])
    fields.SetOrigin([*empty.GetOrigin(), 0])
    motion = RTK.CyclicDeformationImageFilter[FIELDS, FIELD].New(Input=fields)
    motion.SetSignalVector(beats_from_peaks(sweep.times_ms, sweep.r_peaks_ms).phases.tolist())
    warping = RTK.FDKWarpBackProjectionImageFilter[IMAGE, IMAGE, type(motion)].New()
    warping.SetDeformation(motion)
    warping.SetGeometry(fdk.GetGeometry())
    fdk.SetBackProjectionFilter(warping)
    timed("RTK: motion-compensated FDK into 256³", fdk.Update)


def rtk_agreement():
    sweep, grid = calibrated_sweep()
    views = [line_integrals(matrix, sweep.shape, WHOLE_OBJECT) for matrix in sweep.matrices]
    sweep = replace(sweep, projections=np.array(views, np.float32))
    fdk, _kept = rtk_filter(sweep, grid)
    fdk.Update()
    theirs = itk.array_from_image(fdk.GetOutput()).transpose(1, 0, 2)[::-1]
    ours = reconstruct(sweep, grid).voxels
    inside = binary_erosion(ours != 0, iterations=4)
    difference = np.linalg.norm((ours - theirs)[inside]) / np.linalg.norm(theirs[inside])
    report("RMS difference from RTK over RTK's RMS, in the field of view", f"{difference:.2%}")

"""Simulated sweeps as DICOM."""

from pathlib import Path

from LVAngioModelLib.files.xa_writer import write_xa
from LVAngioModelLib.simulation.scanner import DETECTOR_MM, SOURCE_DETECTOR_MM, SOURCE_ISOCENTER_MM, SimulatedSweep
from LVAngioModelLib.sweep.projection import c_arm_angles


def write_simulated_xa(path: Path, simulated: SimulatedSweep) -> None:
    """Write a sweep that was taken with `ideal_matrices` as classic XA, with the R waves that fall within it."""
    times, peaks = simulated.times_ms, simulated.r_peaks_ms
    write_xa(
        path,
        simulated.intensities,
        *c_arm_angles(simulated.matrices),
        SOURCE_ISOCENTER_MM,
        SOURCE_DETECTOR_MM,
        pixel_mm=DETECTOR_MM[0] / simulated.intensities.shape[1],
        frame_ms=times[1] - times[0],
        r_peaks_ms=peaks[(peaks >= times[0]) & (peaks <= times[-1])],
    )

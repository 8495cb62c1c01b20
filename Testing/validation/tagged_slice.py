"""The one real tagged slice, as a study that the tracker can take."""

import h5py
import numpy as np

from LVDeformationLib.images.plane import ImagePlane
from LVDeformationLib.images.series import CineSeries
from LVDeformationLib.ventricle.geometry import Borders

FRAME_MS = 41.0  # The file has no times. This is usual for its protocol, and puts ES near 290 ms.
RINGS = 7


def read_tagged_slice(data):
    """The series, the reference points (frames, 168, 3) in its plane z = 0, and the ES frame."""
    with h5py.File(data / "tagged-slice/data/train_example.h5") as file:
        frames, pixels = file["image_seqs"][0], file["landmark_coords"][0]
        pixel_mm, es_frame = float(np.ravel(file["px_spaces"])[0]), int(np.ravel(file["es_frame_idx"])[0])
    plane = ImagePlane(np.zeros(3), pixel_mm * np.array([[0.0, 1, 0], [1, 0, 0]]), 8.0)
    series = CineSeries(name="slice", frames=frames, plane=plane, time_ms=FRAME_MS * np.arange(len(frames)))
    return series, plane.to_lps(pixels[:, ::-1].transpose(0, 2, 1)), es_frame


def borders_round(ed_points):
    """A ventricle's borders that pass through the ED points' innermost and outermost rings, at its widest level."""
    centre = ed_points.mean(axis=0)
    spokes = (ed_points - centre).reshape(-1, RINGS, 3)
    length = 2.2 * np.linalg.norm(spokes[:, -1], axis=1).mean()
    angles = np.linspace(-0.45, 1.45, 12)[:, None, None]

    def surface(ring, semi_axis):
        return (centre + np.cos(angles) * ring + np.sin(angles) * [0, 0, semi_axis]).reshape(-1, 3)

    endo, epi = surface(spokes[:, 0], length - 7), surface(spokes[:, -1], length)
    return Borders(endo, epi, rv=centre + spokes[:1, -1], apex=centre + np.array([[0, 0, length]]))

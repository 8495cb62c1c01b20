"""The reference: volumes and lengths from CAMUS's masks, by counting pixels and with none of the product's code."""

import numpy as np
from scipy import ndimage

CAVITY, WALL = 1, 2
DISKS = 20


def endocardium(labels, pixel_mm):
    """Return points (n, 2), mm, along the cavity's border with the wall, from the left hinge to the right."""
    cavity = labels == CAVITY
    center = np.argwhere(cavity).mean(axis=0)
    rim = cavity & ~ndimage.binary_erosion(cavity)
    opening = np.argwhere(rim & ndimage.binary_dilation(~np.isin(labels, (CAVITY, WALL))))
    opening = opening[opening[:, 0] > center[0]]
    hinges = opening[[opening[:, 1].argmin(), opening[:, 1].argmax()]]
    points = np.argwhere(rim)
    up = (center - hinges.mean(axis=0)) @ [1, 1j]
    angles, (first, last) = (np.angle(up / ((each - center) @ [1, 1j])) for each in (points, hinges))
    points = points[np.argsort(angles)][(np.sort(angles) >= first) & (np.sort(angles) <= last)].astype(float)
    # Steps of the pixel grid would add to the length.
    padded = np.pad(points, [(20, 20), (0, 0)], "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, 4, axis=0)[20:-20] * pixel_mm


def length_mm(labels, pixel_mm):
    return np.linalg.norm(np.diff(endocardium(labels, pixel_mm), axis=0), axis=1).sum()


def disks(labels, pixel_mm):
    """Return the long axis' length and the disks' diameters, mm."""
    border = endocardium(labels, pixel_mm)
    base = (border[0] + border[-1]) / 2
    axis = border[np.linalg.norm(border - base, axis=1).argmax()] - base
    length = np.linalg.norm(axis) + pixel_mm / 2
    heights = (np.argwhere(labels == CAVITY) * pixel_mm - base) @ axis / np.linalg.norm(axis)
    return length, np.histogram(heights, DISKS, (0, length))[0] * pixel_mm**2 / (length / DISKS)


def reference(views, pixel_mm):
    """Return the numbers of one or two views, each given as its ED and ES labels."""
    volumes = []
    for phase in (0, 1):
        lengths, diameters = zip(*(disks(view[phase], pixel_mm) for view in views), strict=True)
        volumes.append(np.pi / 4 * np.mean(diameters[0] * diameters[-1]) * max(lengths) / 1000)
    strain = np.mean([length_mm(es, pixel_mm) / length_mm(ed, pixel_mm) - 1 for ed, es in views])
    edv, esv = volumes
    return {"ef_percent": 100 * (1 - esv / edv), "edv_ml": edv, "esv_ml": esv, "gls_endo_percent": 100 * strain}

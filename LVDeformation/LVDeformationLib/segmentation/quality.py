"""How far a stack's volumes may be from an expert's, and what the user should know about its contours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.units import MM3_PER_ML
from LVDeformationLib.measures.measures import NORMAL_95
from LVDeformationLib.segmentation.contours import Contours
from LVDeformationLib.segmentation.segment import PRESENT

USUAL_SLAB_MM = 10.0
"""The errors below were seen with slices this far apart, or closer. Thicker slabs add that of the base's place."""
MAX_EF_REACH = 10.0
"""A 95% interval that reaches further than this many points from EF is a warning."""
LENGTH_PER_WIDTH = (0.65, 1.8)
MAX_SWELLING = 0.04
"""Of EDV. Not even an aneurysm adds this much to one slice at ES."""
UNEVEN_GAP = 1.5
MAX_LAST_RADIUS = 0.75
"""Of the widest cavity. A stack that ends on a wider one has not reached the apex."""
UNORIENTED = (
    "The slices lie along a coordinate axis, so the images may state no patient orientation. Anterior and inferior "
    "may then be exchanged, and twist reversed."
)
BASE_MISSING = "A slice at the base is missing or excluded, so volumes and EF are uncertain."
BASE_UNSEEN = "The first slice already shows the ventricle at ED. Any part of it beyond the stack is not counted."


@dataclass(frozen=True)
class ErrorModel:
    """Standard deviations against ACDC's experts, fitted on patients that the networks had not seen.

    Attributes
    ----------
    cavity, mass
        Fractions of the cavity's volume at ED, on any frame, and of the mass.
    spread
        Factor on the volume between the passes' contours.
    end_slice
        Factor on the volume of end slices that may or may not show the ventricle.
    ef
        Factor on what EF would inherit if the errors of ED and ES were independent.
    """

    cavity: float
    mass: float
    spread: float
    end_slice: float
    ef: float


ERRORS = ErrorModel(cavity=0.018, mass=0.06, spread=1.26, end_slice=1.26, ef=0.88)


@dataclass(frozen=True, eq=False)
class VolumeErrors:
    """Standard deviations of the sums of the discs of ``contours``, whose ED is ``ed_frame``.

    Unless ``with_base``, the base is known by other means, and the end slices do not count.
    """

    contours: Contours
    ed_frame: int
    model: ErrorModel = ERRORS
    with_base: bool = True

    @cached_property
    def cavity_ml(self) -> FloatArray:
        """Of the cavity, (T,)."""
        contours, model = self.contours, self.model
        edv = contours.cavity_ml[self.ed_frame]
        parts = model.cavity * edv, model.spread * self._spread_ml.sum(axis=0), model.end_slice * self._ends_ml
        return np.sqrt(sum(part**2 for part in parts) + self._coarseness_ml**2)

    @property
    def mass_fraction(self) -> float:
        """Of the mass, as a fraction of it."""
        edv = self.contours.cavity_ml[self.ed_frame]
        base_ml = np.hypot(self.model.end_slice * self._ends_ml, self._coarseness_ml)[self.ed_frame]
        return float(np.hypot(self.model.mass, base_ml / edv))

    def ef_points(self, es_frame: int) -> float:
        """Return that of EF."""
        edv, esv = self.contours.cavity_ml[[self.ed_frame, es_frame]]
        at_ed, at_es = self.cavity_ml[[self.ed_frame, es_frame]]
        return float(100 * self.model.ef * np.hypot(at_es, at_ed * esv / edv) / edv)

    def least_certain(self, es_frame: int) -> str:
        """Return the name of the slice that adds most to the error of EF."""
        frames = [self.ed_frame, es_frame]
        return self.contours.names[int((self._spread_ml + self._undecided_ml)[:, frames].sum(axis=1).argmax())]

    @cached_property
    def _spread_ml(self) -> FloatArray:
        contours = self.contours
        perimeters = 2 * np.sqrt(np.pi * contours.areas_mm2[..., 0]) * ~contours.drawn[..., 0]
        if not self.with_base:
            perimeters[contours.basal_slices, np.arange(perimeters.shape[1])] = 0
        return perimeters * contours.spread_mm[:, :, 0].mean(axis=-1) * contours.slabs_mm[:, None] / MM3_PER_ML

    @cached_property
    def _undecided_ml(self) -> FloatArray:
        """A slice that was left out would have had about its neighbor's disc."""
        contours, discs = self.contours, np.pad(self.contours.discs_ml[..., 0], [(1, 1), (0, 0)])
        at_stake = np.where(discs[1:-1] > 0, discs[1:-1], np.maximum(discs[:-2], discs[2:]))
        presence = contours.presence.clip(0, 1)
        return at_stake * np.sqrt(presence * (1 - presence)) * ~contours.drawn[..., 0]

    @cached_property
    def _ends_ml(self) -> FloatArray:
        return self.with_base * np.linalg.norm(self._undecided_ml, axis=0)

    @cached_property
    def _coarseness_ml(self) -> FloatArray:
        contours, first = self.contours, self.contours.basal_slices
        excess = np.maximum(contours.slabs_mm[first] ** 2 - (USUAL_SLAB_MM * min(1.5 * contours.scale, 1)) ** 2, 0)
        areas_mm2 = contours.areas_mm2[first, np.arange(len(first)), 0]
        return self.with_base * areas_mm2 * np.sqrt(excess / 12) / MM3_PER_ML


def stack_warnings(contours: Contours, ed_frame: int, es_frame: int, by_discs: bool) -> list[str]:
    """Return the reasons to distrust these contours, or the volumes that are sums of their discs."""
    warnings = []
    errors = VolumeErrors(contours, ed_frame, with_base=by_discs)
    if (reach := NORMAL_95 * errors.ef_points(es_frame)) > MAX_EF_REACH:
        warnings.append(
            f"The borders are uncertain, so EF may be {reach:.0f} points off. Check them at ED and ES, first in "
            f"{errors.least_certain(es_frame)}, and correct them."
        )
    guessed = contours.exists[..., 0] & (contours.presence < PRESENT / 2) & ~contours.drawn[..., 0]
    if names := [
        name for name, each in zip(contours.names, guessed[:, [ed_frame, es_frame]], strict=True) if each.any()
    ]:
        warnings.append(f"The wall was not found in {', '.join(names)}. The borders there are those of its neighbors.")
    swelling = np.subtract(*contours.discs_ml[:, [es_frame, ed_frame], 0].T) / contours.cavity_ml[ed_frame]
    if swelling.max() > MAX_SWELLING:
        name = contours.names[swelling.argmax()]
        warnings.append(f"The cavity of {name} is much larger at ES than at ED. Check its borders and its timing.")
    return warnings + _coverage_warnings(contours, ed_frame, by_discs)


def _coverage_warnings(contours: Contours, ed_frame: int, by_discs: bool) -> list[str]:
    radii, gaps = np.sqrt(contours.areas_mm2[:, ed_frame] / np.pi), np.diff(contours.heights_mm)
    elongation = contours.slabs_mm @ contours.exists[:, ed_frame, 0] / (2 * radii.max())
    if elongation > LENGTH_PER_WIDTH[1]:
        return ["The ventricle is far too long for its width. Check the size of the pixels and the slices' spacing."]
    if by_discs and (elongation < LENGTH_PER_WIDTH[0] or radii[-1, 0] > MAX_LAST_RADIUS * radii[:, 0].max()):
        return ["The stack seems to cover only part of the ventricle, or the size of its pixels is wrong."]
    at_base = gaps[max(contours.basal_slices.min() - 1, 0) : contours.basal_slices.max() + 1]
    return [BASE_MISSING] if at_base.max(initial=0) > UNEVEN_GAP * np.median(gaps) else []


def stack_notes(contours: Contours, ed_frame: int, by_discs: bool) -> list[str]:
    """Return facts about the stack that cast no doubt on the numbers."""
    notes = []
    if by_discs and contours.basal_slices[ed_frame] == 0:
        notes.append(BASE_UNSEEN)
    if np.isclose(np.abs(contours.axes[0]).max(), 1, rtol=0, atol=1e-6):
        notes.append(UNORIENTED)
    return notes

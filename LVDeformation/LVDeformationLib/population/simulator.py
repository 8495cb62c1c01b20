"""Seeded, simulated hearts: normal, globally weak, scarred and dyssynchronous.

Means and spreads follow published tagging and DENSE figures for mid-wall strain, rotation and descent. Their
correlations are assumed, so nothing here is measured motion.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.interpolate import PchipInterpolator

from LVCommon.arrays import FloatArray, unit
from LVDeformationLib.motion.clock import NORMALIZED_ES, Clock
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.population.kinematics import Pose, Shell
from LVDeformationLib.ventricle.ideal import ideal_ventricle
from LVDeformationLib.ventricle.model import Ventricle

Kind = Literal["normal", "weak", "scarred", "dyssynchronous"]

UNEVEN_PATCHES = 6


@dataclass(frozen=True, eq=False)
class Patch:
    """A region, as in `Pose.patches`, that contracts `strength` times as much as the rest and `delay` beats later."""

    middle: FloatArray
    width_mm: float
    bulge: float
    strength: float
    delay: float


@dataclass(frozen=True, eq=False)
class SimulatedHeart:
    """An ED ventricle and its exact motion.

    `peak` is the pose at ES, without `patches`. `contraction` and `twisting` go from 0 at ED to 1 at ES in normalized
    time, and `early_turn` (radians) is how far the whole ventricle first turns anticlockwise.
    """

    shell: Shell
    clock: Clock
    peak: Pose
    patches: tuple[Patch, ...]
    contraction: PchipInterpolator
    twisting: PchipInterpolator
    early_turn: float

    @property
    def ventricle(self) -> Ventricle:
        """The shape at ED."""
        return self.shell.ventricle

    def move(self, points: FloatArray, time_ms: float) -> FloatArray:
        """Where ED `points` (n, 3), in the wall, the cavity or round about, are at a time. LPS mm."""
        frame = self.ventricle.frame
        return frame.to_patient(self.shell.deform(frame.to_heart(points), self._pose(time_ms)))

    def motion(self, frames: int = 20) -> Motion:
        """The closest motion of the ventricle's mesh, exact in time at `frames` even steps of normalized time."""
        mesh, clock = self.ventricle.mesh, self.clock
        times = clock.time_of(np.arange(frames) / frames)
        rest = mesh.basis(mesh.samples) @ self.ventricle.parameters
        moved = np.stack([self.shell.deform(rest, self._pose(time)) for time in times])
        return Motion.from_frames(self.ventricle, clock, times, mesh.project(moved - rest))

    def _pose(self, time_ms: float) -> Pose:
        time, peak = float(self.clock.normalized(time_ms)), self.peak
        contraction, twisting = float(self.contraction(time)), float(self.twisting(time))
        shortening = -peak.circumferential.mean()
        patches = []
        for patch in self.patches:
            own = patch.strength * self.contraction(time - patch.delay * np.sin(np.pi * time))
            strain = (1 - shortening * own) / (1 - shortening * contraction) - 1
            patches.append([*patch.middle, patch.width_mm, strain, patch.bulge])
        return Pose(
            circumferential=contraction * peak.circumferential,
            longitudinal=contraction * peak.longitudinal,
            rotation=twisting * peak.rotation + self.early_turn * np.sin(np.pi * min(time / NORMALIZED_ES, 1)) ** 2,
            inner_rotation=twisting * peak.inner_rotation,
            annulus=peak.annulus,
            lean=contraction * peak.lean,
            skew=contraction * peak.skew,
            sway=contraction * peak.sway,
            volume_ratio=1 + contraction * (peak.volume_ratio - 1),
            patches=np.reshape(patches, (-1, 6)),
        )


def simulate_heart(seed: int, kind: Kind = "normal", ventricle: Ventricle | None = None) -> SimulatedHeart:
    """Draw one heart. Without `ventricle` its shape is drawn too, and its heart frame is LPS itself."""
    rng = np.random.default_rng(seed)
    vigor = {"normal": 1.0, "weak": rng.uniform(0.25, 0.7), "scarred": 0.9, "dyssynchronous": 0.7}[kind]
    shape = _draw_shape(rng, dilation=1 + 0.3 * (1 - vigor))
    clock = Clock(rr_ms=float(np.clip(rng.normal(920, 110), 600, 1300)))
    return SimulatedHeart(
        shell=Shell(ventricle or shape),
        clock=replace(clock, es_ms=clock.systole_ms * rng.normal(1, 0.06)),
        peak=_draw_peak(rng, vigor),
        patches=_draw_patches(rng, kind),
        contraction=_draw_course(rng, after_relaxation=0.92),
        twisting=_draw_course(rng, after_relaxation=0.6),
        early_turn=np.radians(vigor * rng.normal(2, 0.8)),
    )


def _draw_shape(rng: np.random.Generator, dilation: float) -> Ventricle:
    size, wall_mm = rng.normal(1, 0.06), float(np.clip(rng.normal(7.5, 1.0), 5, 11))
    return ideal_ventricle(size * rng.normal(88, 4), size * dilation * rng.normal(26.5, 1.3), wall_mm, 0.7 * wall_mm)


def _draw_peak(rng: np.random.Generator, vigor: float) -> Pose:
    strength = vigor * rng.normal(1, 0.08)
    twist = strength * rng.normal(16, 4) - (1 - vigor) * rng.normal(3, 6)
    return Pose(
        circumferential=strength * (rng.normal([-0.175, -0.2], [0.015, 0.025]) + rng.normal(0, 0.01)),
        longitudinal=strength * (rng.normal(-0.15, 0.025, 2) + rng.normal(0, 0.012)),
        rotation=np.radians(twist * np.array([-0.3, 0.2, 0.75]) + rng.normal(0, 2) + rng.normal(0, 0.8, 3)),
        inner_rotation=np.radians(rng.normal(0.5, 1)),
        annulus=rng.uniform(0, 0.7),
        lean=strength * rng.normal(0, 2.5, 2),
        skew=strength * rng.normal([[-0.03, 0.02], [0.0, 0.0], [0.0, 0.0]], [[0.03], [0.012], [0.012]]),
        sway=rng.normal(0, [0.4, 0.9, 0.9], (2, 3)) + rng.normal(0, [1.0, 0.7, 0.7]),
        volume_ratio=rng.normal(0.98, 0.015),
        patches=np.empty((0, 6)),
    )


def _draw_patches(rng: np.random.Generator, kind: Kind) -> tuple[Patch, ...]:
    def patch(angle: float, height: float, width_mm: float, strength: float, delay: float) -> Patch:
        middle = unit([height, np.cos(angle) * np.sqrt(1 - height**2), np.sin(angle) * np.sqrt(1 - height**2)])
        return Patch(middle, width_mm, rng.uniform(0.3, 1.2) * width_mm / 35, strength, delay)

    def anywhere() -> tuple[float, float]:
        return rng.uniform(0, 2 * np.pi), rng.uniform(-0.35, 1)

    patches = [
        patch(*anywhere(), rng.uniform(14, 28), rng.normal(1, 0.13), rng.normal(0, 0.012))
        for _ in range(UNEVEN_PATCHES)
    ]
    if kind == "scarred":
        patches.append(patch(*anywhere(), rng.uniform(12, 25), rng.uniform(-0.15, 0.3), rng.uniform(0, 0.08)))
    if kind == "dyssynchronous":
        patches.append(patch(rng.normal(0, 0.3), 0.2, 26, rng.uniform(0.4, 0.8), -rng.uniform(0.05, 0.13)))
        patches.append(patch(rng.normal(np.pi, 0.3), 0.2, 26, rng.uniform(1, 1.25), rng.uniform(0.05, 0.13)))
    return tuple(patches)


def _draw_course(rng: np.random.Generator, after_relaxation: float) -> PchipInterpolator:
    """Ejection, isovolumic relaxation, early filling, diastasis and the atrial kick."""
    kick = rng.uniform(0.12, 0.35)
    times = [0, 0.04, 0.19, NORMALIZED_ES, 0.43, rng.uniform(0.55, 0.65), 0.84, 0.97, 1]
    values = [0, 0.04, rng.normal(0.62, 0.05), 1, after_relaxation + rng.normal(0, 0.025), kick + 0.07, kick, 0.01, 0]
    return PchipInterpolator(times, values)

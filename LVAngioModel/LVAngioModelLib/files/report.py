"""The report of a rotational angiogram."""

from itertools import groupby
from pathlib import Path

import numpy as np

from LVAngioModelLib.measures.analysis import Analysis
from LVAngioModelLib.overlay.outline import model_outlines
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.files.report.bullseye import bullseye
from LVCommon.files.report.curves import curves
from LVCommon.files.report.markup import Markup, figure
from LVCommon.files.report.page import VOLUME_HEADLINES, Headline, bullets, gallery, headline_table, section, write_page
from LVCommon.files.report.pictures import picture

HEADLINES = (
    *VOLUME_HEADLINES,
    Headline("stroke_volume_ml", "Stroke volume", "ml", "EDV minus ESV.", decimals=0),
    Headline("peak_ejection_rate_ml_per_s", "Peak ejection rate", "ml/s", "Steepest fall in volume.", decimals=0),
    Headline("peak_filling_rate_ml_per_s", "Peak filling rate", "ml/s", "Steepest rise in volume.", decimals=0),
    Headline(
        "dyssynchrony_index_percent",
        "Dyssynchrony index",
        "% of RR",
        "SD over segments 1-16 of the time to least regional volume.",
        "3.1 ± 1.0 by 3D echo",
    ),
)
DEFINITIONS = (
    "ED and ES are the largest and least volumes. Normal values (mean ± SD) depend on the method, so they are context, "
    "not limits; those of volumes are from cine MR (Kawel-Boehm 2015)."
)
METHODS = {
    "joint": "Method: joint. One periodic motion fitted to all views at their own phases.",
    "chen": "Method: chen (Chen 2011). Each phase is fitted alone, which understates EF. It gives no intervals.",
}
BULLSEYES = (
    ("Inward wall motion at ES (mm)", "segment_wall_motion_mm", 1, -15, 15),
    ("Fractional shortening at ES (%)", "segment_fractional_shortening_percent", 1, -50, 50),
    ("Peak contraction (% of RR)", "segment_peak_phase", 100, 10, 70),
)
PICTURES_IN_A_ROW = 4
NO_PICTURES = "The sweep was not at hand, or declares burned-in text that could not be found and removed."


def write_report(folder: Path, analysis: Analysis, sweep: Sweep | None) -> None:
    """Write ``report.html``. Without the `sweep` it has no pictures."""
    measures = analysis.measures
    table = headline_table(HEADLINES, {**measures.values, "intervals": measures.intervals})
    maps = [
        figure(name, bullseye(scale * measures.values[key], low, high)) for name, key, scale, low, high in BULLSEYES
    ]
    pictures = (
        []
        if sweep is None or sweep.may_show_text
        else [_pictures(analysis, sweep, "ED", measures.ed_index), _pictures(analysis, sweep, "ES", measures.es_index)]
    )
    on_pictures = (
        "The model in red, the border it was fitted to in green. If they miss the cavity, do not use the numbers."
    )
    sections = [
        section("Results", table, explanation=f"{METHODS[analysis.method]} {DEFINITIONS}"),
        section("Segments", gallery(maps), explanation="AHA segments, seen from the apex."),
        section("Through the beat", _volume_chart(analysis), explanation="A band, where shown, is the 95% interval."),
        section("Model over the views", *pictures, explanation=on_pictures if pictures else NO_PICTURES),
        section("Left out", bullets(_left_out(analysis), otherwise="No view was left out.")),
        section("How this was made", bullets(_provenance(analysis))),
    ]
    write_page(folder, "Left-ventricular function from a rotational angiogram", analysis.warnings, sections)


def _volume_chart(analysis: Analysis) -> Markup:
    measures = analysis.measures
    chart = curves(
        "phase since the R wave", measures.phases, {"volume_ml": measures.values["volume_ml"]}, measures.intervals
    )
    return gallery([figure("Cavity volume (ml)", chart)])


def _pictures(analysis: Analysis, sweep: Sweep, moment: str, phase_index: int) -> Markup:
    """The view nearest to this phase in each part of the arc."""
    borders, phases = analysis.outlines, analysis.beats.phases[analysis.outlines.views]
    gaps = np.abs((phases - analysis.measures.phases[phase_index] + 0.5) % 1 - 0.5)
    rows = [part[gaps[part].argmin()] for part in np.array_split(np.arange(len(gaps)), PICTURES_IN_A_ROW)]
    matrices = analysis.heart_matrices[borders.views[rows]]
    diastole = np.full(len(rows), analysis.measures.phases[analysis.measures.ed_index])
    models, largest = (model_outlines(analysis.heart, matrices, at) for at in (phases[rows], diastole))
    pictures = []
    for row, model, around in zip(rows, models, largest, strict=True):
        view = int(borders.views[row])
        found = np.stack([borders.pixels[row], np.roll(borders.pixels[row], 1, axis=0)], axis=1)
        is_seen = np.minimum(borders.confidence[row], np.roll(borders.confidence[row], 1)) > 0
        lines = [np.vstack([model, model[:1]])[None], found[is_seen]]
        pictures.append(picture(f"View {view}, {moment}", -sweep.projections[view], lines, around))
    return gallery(pictures)


def _left_out(analysis: Analysis) -> list[str]:
    lines = []
    # Neighboring views with one reason share a line.
    ordered = enumerate(sorted(analysis.beats.left_out.items()))
    for (_, reason), run in groupby(ordered, key=lambda entry: (entry[1][0] - entry[0], entry[1][1])):
        views = [view for _, (view, _) in run]
        lines.append(f"Views {views[0]} to {views[-1]}: {reason}." if len(views) > 1 else f"View {views[0]}: {reason}.")
    return lines


def _provenance(analysis: Analysis) -> list[str]:
    beats = analysis.beats
    rate = f", RR {beats.rr_ms:.0f} ms" if beats.rr_ms else ""
    return [
        f"{len(beats.used)} of {len(beats.phases)} views{rate}.",
        *(f"{name.replace('_', ' ').capitalize()}: {value}." for name, value in analysis.settings.items()),
        "The border detector that comes with LVMotion was trained, and the method tested, on simulated sweeps only.",
    ]

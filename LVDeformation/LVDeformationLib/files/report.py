"""The report of a strain analysis."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from LVCommon.aha import SEGMENT_NAMES
from LVCommon.files.report.bullseye import bullseye
from LVCommon.files.report.curves import curves
from LVCommon.files.report.markup import Markup, figure
from LVCommon.files.report.page import VOLUME_HEADLINES, Headline, bullets, gallery, headline_table, section, write_page
from LVDeformationLib.analysis.echo_measures import View
from LVDeformationLib.analysis.result import Result
from LVDeformationLib.echo.quality import VERDICTS
from LVDeformationLib.files.report_pictures import model_over_images
from LVDeformationLib.images.series import CineStudy
from LVDeformationLib.measures.measures import Measures
from LVDeformationLib.methods import APICAL_VIEWS
from LVDeformationLib.segmentation.contours import Contours

HEADLINES = (
    Headline("gls_percent", "Global longitudinal strain", "%", "Change in length from base to apex.", "-17.7 ± 4.8"),
    Headline("gcs_percent", "Global circumferential strain", "%", "Change in length around the wall.", "-20.3 ± 5.0"),
    Headline("grs_percent", "Global radial strain", "%", "Change in wall thickness; differs widely between methods."),
    Headline("gls_endo_percent", "Endocardial longitudinal strain", "%", "As most echo reports it.", "-20.4 ± 2.2"),
    Headline("twist_deg", "Twist", "°", "Apical minus basal rotation, anticlockwise from the apex.", "about 13 to 18"),
    Headline("torsion_deg_per_cm", "Torsion", "°/cm", "Twist over the distance between its two levels."),
    Headline("mitral_descent_mm", "Mitral descent", "mm", "Travel of the mitral ring towards the apex.", "12.5 ± 2.0"),
    *VOLUME_HEADLINES,
    Headline("mass_g", "Mass", "g", "Wall volume at 1.05 g/ml.", "men 134 ± 21\nwomen 98 ± 21", decimals=0),
)
ECHO_HEADLINES = (
    Headline("gls_endo_percent", "Endocardial GLS", "%", "Shortening of the border; mean of views.", "-20.4 ± 2.2"),
    *(
        Headline(f"gls_endo_{name}_percent", f"Endocardial GLS, {name}", "%", "From hinge to hinge.")
        for name in APICAL_VIEWS
    ),
    # The normal values of volumes and mass are MR's.
    *(replace(line, normal="") for line in VOLUME_HEADLINES),
    *(
        replace(line, normal="")
        for line in HEADLINES
        if line.key != "gls_endo_percent" and line not in VOLUME_HEADLINES
    ),
)
DEFINITIONS = (
    "Strain is engineering strain from ED to ES, at mid-wall unless named otherwise, averaged over segments 1-16 by ED "
    "area. Normal values (mean ± SD) depend on method and layer, so they are only context: strain from Remme 2005 "
    "and, for echo, PMC5234340; twist from Young and Cowan 2012 and Remme 2005; descent from Young 1994; volumes and "
    "mass from Kawel-Boehm 2015."
)
METHODS = {
    "posterior": "Method: posterior. One robust fit of the whole beat to all markers, borders and tags, under a prior.",
    "remme": "Method: remme (Remme 2005). It pulls unusual motion towards the population's, and gives no intervals.",
    "prior-mean": "Method: prior-mean. This is the population's average motion; none of it was measured in this heart.",
}
ON_SEGMENTS = "AHA segments, seen from the apex."
BULLSEYES = (("longitudinal", 30), ("circumferential", 30), ("radial", 90))
CHARTS = {
    "Strain (%)": {"longitudinal": "gls_percent", "circumferential": "gcs_percent"},
    "Rotation (°)": {"twist": "twist_deg", "apex": "apical_rotation_deg", "base": "basal_rotation_deg"},
    "Cavity volume (ml)": {"volume": "volume_ml"},
}
LEAST_MEASURED_SHARE = 0.5


def write_report(
    folder: Path, result: Result, study: CineStudy | None, contours: Contours | None = None, views: Sequence[View] = ()
) -> None:
    """Write ``report.html``. Without the `study` it has no pictures."""
    summary, measures = result.summary(), result.measures
    notes = {key: _data_share_note(share) for key, share in summary["data_share"].items() if isinstance(share, float)}
    pictures = model_over_images(result, study or CineStudy(), contours, views)
    on_pictures = "Endocardium in red, epicardium in green. If they miss the wall, do not use the numbers."
    beyond_warnings = ", beyond what the warnings above name" if result.warnings else ""
    sections = [
        section(
            "Results",
            headline_table(ECHO_HEADLINES if result.beats else HEADLINES, summary, notes),
            explanation=f"{METHODS[summary['method']]} {DEFINITIONS}",
        ),
        section("Segments at ES", _bullseyes(measures), explanation=ON_SEGMENTS),
        *([section("Image quality", bullets(_image_quality(result)))] if result.image_quality else []),
        section("Through the beat", _charts(result), explanation="Bands, where shown, are 95% intervals."),
        section("Borders over the images", *pictures, explanation=on_pictures if pictures else "No images were given."),
        section("Left out", bullets(_left_out(result), otherwise=f"Nothing{beyond_warnings}.")),
        section("How this was made", bullets(_provenance(result))),
    ]
    write_page(folder, "Left-ventricular strain and twist", result.warnings, sections)


def _data_share_note(share: float) -> str:
    return f"{share:.0%} from the data" + ("" if share >= LEAST_MEASURED_SHARE else ": mostly the prior's guess")


def _bullseyes(measures: Measures) -> Markup:
    return gallery(
        [
            figure(
                f"{name.capitalize()} strain (%)",
                bullseye(measures.segment_totals[f"{name}_percent"].value, -limit, limit),
            )
            for name, limit in BULLSEYES
        ]
    )


def _charts(result: Result) -> Markup:
    measures, charts = result.measures, []
    x_label = "ms since the R wave" if result.timed else "nominal ms"
    for caption, keys in CHARTS.items():
        shown = {name: measures.curves[key] for name, key in keys.items()}
        if all(np.isnan(curve.value).all() for curve in shown.values()):
            continue
        bands = {
            name: np.column_stack([c.low, c.high])
            for name, c in shown.items()
            if c.low is not None and c.high is not None
        }
        charts.append(
            figure(caption, curves(x_label, measures.time_ms, {name: c.value for name, c in shown.items()}, bands))
        )
    return gallery(charts)


def _image_quality(result: Result) -> list[str]:
    verdicts = list(zip(SEGMENT_NAMES, result.image_quality, strict=True))
    groups = {word: [name for name, verdict in verdicts if verdict == word] for word in (*VERDICTS, "")}
    return [
        f"{word.capitalize() or 'In no apical view'}: {', '.join(names)}." for word, names in groups.items() if names
    ]


def _left_out(result: Result) -> list[str]:
    reasons = {
        "Slices excluded by the user": result.settings.excluded_slices,
        "Markers that disagree with the rest, on some frames or all": result.motion.outliers,
    }
    return [f"{reason}: {', '.join(names)}." for reason, names in reasons.items() if names]


def _provenance(result: Result) -> list[str]:
    measures, shifts = result.measures, result.motion.slice_shifts.values()
    lines = [
        f"Population prior (PDM): {' '.join(result.pdm_provenance) or 'none.'}",
        f"ED at {measures.ed_ms:.0f} ms and ES at {measures.es_ms:.0f} ms, of {len(measures.time_ms)} frames.",
        f"The ED border points lie {result.residual_mm:.1f} mm from the model on average.",
    ]
    if result.segmenter_provenance:
        lines.append(f"Borders were found by a network. {' '.join(result.segmenter_provenance)}")
    if shifts:
        lines.append(f"Breath-hold shifts of up to {max(map(np.linalg.norm, shifts)):.1f} mm were corrected.")
    return [*lines, *result.notes]

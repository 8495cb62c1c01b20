"""What the panel says about the state of the work, as rich text."""

from html import escape
from math import isnan

from slicer.i18n import tr as _

from LVCommon.panel.wording import warningText
from LVCommon.report.headlines import MIN_MEASURED_FRACTION
from LVDeformationLib.logic.logic import LVDeformationLogic
from LVDeformationLib.measures.echo import VERDICTS
from LVDeformationLib.measures.result import Result
from LVDeformationLib.report.headlines import SummaryRow, summary_rows


def imagesText(logic: LVDeformationLogic) -> str:
    """How many loops there are, and on what clock."""
    loops = [logic.state["loops"][name] for name in logic.seriesNames()]
    if not loops:
        return ""
    text = _("{count} series of {frames} frames.").format(count=len(loops), frames=_span([x["frames"] for x in loops]))
    if intervals := [loop["rr_ms"] for loop in loops if loop["rr_ms"]]:
        text += " " + _("RR {interval} ms.").format(interval=_span(intervals))
    elif not any(loop["time_ms"] for loop in loops) and not logic.state["frame_ms"] and not logic.state["rr_ms"]:
        text += " " + _("They state no frame times.")
    if excluded := logic.state["excluded_series"]:
        text += " " + _("Left out: {names}.").format(names=escape(", ".join(excluded)))
    about = logic.state["image_warnings"]
    return _lines(text, warningText(about) if logic.state["modality"] == "echo2d" else escape(" ".join(about)))


def geometryText(logic: LVDeformationLogic) -> str:
    """The ED fit, or what it lacks."""
    fit = logic.state["fit"]
    if not fit:
        return f"<i>{escape(logic.state['fit_problem'])}</i>" if logic.state["fit_problem"] else ""
    text = _("<b>EDV {edv_ml:.0f} ml, mass {mass_g:.0f} g</b>, with ED at {ed_ms:.0f} ms.")
    misfit = _("The mesh passes {residual_mm:.1f} mm from the points, on average.")
    return _lines(text.format(**fit), misfit.format(**fit), warningText(fit["warnings"]))


def markersText(logic: LVDeformationLogic) -> str:
    """How many markers there are, and which one is current."""
    state, parts = logic.state, []
    if count := len(set(logic.markers().label)):
        parts.append(_("{count} markers. Drag one on any frame to correct it.").format(count=count))
    if outliers := len(state["doubtful_markers"]):
        parts.append(_("{count} doubtful (magenta).").format(count=outliers))
    if tagged := [each for each in (state["tracked"] or {}).get("tagged", ()) if each["read_until_ms"] is not None]:
        text = _("Tags were followed in {count} series, {spacing} mm apart, until {until} ms (orange crosses).")
        spacing, until = (_span([each[key] for each in tagged]) for key in ("spacing_mm", "read_until_ms"))
        parts.append(text.format(count=len(tagged), spacing=spacing, until=until))
    if state["current_marker"]:
        parts.append(_("Current: {label}.").format(label=escape(state["current_marker"])))
    return " ".join(parts)


def summaryText(result: Result, bodySurface: float | None) -> str:
    """The headline numbers."""
    rows = summary_rows(result, bodySurface)
    titles = () if isnan(rows[0].low) else (_("95% interval"), _("From data"))
    return _table(titles, [(row, f"<b>{row.value:.1f}</b>", _intervalCells(row)) for row in rows])


def updatingText(older: Result, firstLook: Result | None, bodySurface: float | None) -> str:
    """The rows of the `older` result, with those numbers that the first look at an edit has."""
    known = summary_rows(firstLook, bodySurface) if firstLook else []
    values = {(row.name, row.unit): f"<i>{row.value:.1f}</i>" for row in known}
    rows = [(row, values.get((row.name, row.unit), "..."), "") for row in summary_rows(older, bodySurface)]
    return _table((_("Updating..."), ""), rows)


def summaryNotes(result: Result) -> str:
    """The warnings, and what the headline numbers mean."""
    notes = [_("Mid-wall engineering strain from ED ({ed:.0f} ms) to ES ({es:.0f} ms).")]
    if result.image_quality:
        counts = {word: result.image_quality.count(word) for word in VERDICTS}
        notes.append(_("Image quality of the segments: {good} good, {fair} fair, {poor} poor.").format(**counts))
    if not isnan(summary_rows(result, None)[0].low):
        notes.append(_("From data: how much this study, and not the prior, decided."))
    if result.pdm_simulated:
        notes.append(_("The population prior is simulated."))
    notes.append(_("For research use."))
    note = " ".join(notes).format(ed=result.measures.ed_ms, es=result.measures.es_ms)
    warnings = list(result.warnings)
    if result.settings.method == "prior-mean":
        warnings.append(_("This is the population's mean motion. None of it was measured in this heart."))
    return _lines(warningText(warnings), f"<small>{note} {escape(' '.join(result.notes))}</small>")


def _table(laterTitles: tuple[str, ...], rows: list[tuple[SummaryRow, str, str]]) -> str:
    """Each row comes with the text of its value, and with its cells under the `laterTitles`."""
    header = "".join(f'<th align="right">{title}</th>' for title in ("", _("Value"), "", *laterTitles))
    lines = "".join(
        f'<tr><td style="white-space:pre">{row.name}</td><td align="right">{value}</td><td>&nbsp;{row.unit}</td>'
        f"{later}</tr>"
        for row, value, later in rows
    )
    return f'<table width="100%" cellspacing="1"><tr>{header}</tr>{lines}</table>'


def _intervalCells(row: SummaryRow) -> str:
    if isnan(row.low):
        return ""
    share = f"{row.data_share:.0%}"
    if row.data_share < MIN_MEASURED_FRACTION:
        share = warningText([_("{share}: a guess").format(share=share)])
    return f'<td align="right">{row.low:.1f}&nbsp;to&nbsp;{row.high:.1f}</td><td align="right">{share}</td>'


def _span(values: list[float]) -> str:
    return " - ".join(map(str, sorted({round(min(values)), round(max(values))})))


def _lines(*lines: str) -> str:
    return "<br>".join(filter(None, lines))

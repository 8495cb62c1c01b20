"""The page that holds a module's numbers and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from LVCommon import __version__
from LVCommon.files.report.markup import Markup, element

REPORT_NAME = "report.html"
DISCLAIMER = "For research use only. Not a medical device, and not for diagnosis."


@dataclass(frozen=True)
class Headline:
    """How the entry `key` of ``results.json`` is shown."""

    key: str
    name: str
    unit: str
    definition: str
    normal: str = ""
    decimals: int = 1


VOLUME_HEADLINES = (
    Headline("ef_percent", "Ejection fraction", "%", "(EDV - ESV) / EDV.", "67 ± 5"),
    Headline(
        "edv_ml", "End-diastolic volume", "ml", "Papillary muscles count as cavity.", "men 160 ± 27\nwomen 132 ± 23", 0
    ),
    Headline("esv_ml", "End-systolic volume", "ml", "Closed at the valves, as at ED.", "men 54 ± 14\nwomen 44 ± 11", 0),
)


def headline_table(
    headlines: Sequence[Headline], results: Mapping[str, Any], note: Mapping[str, str] | None = None
) -> Markup:
    """The `headlines` that `results` holds, each with its interval and any `note` under the same key."""
    heading = element(
        "tr", *(element("th", title) for title in ("Measure", "Value", "95% interval", "Normal", "Definition"))
    )
    rows = []
    for line in headlines:
        value, interval = results.get(line.key), results["intervals"].get(line.key)
        if value is None or not np.isfinite(value):
            continue
        bounds = "none" if interval is None else " to ".join(f"{bound:z.{line.decimals}f}" for bound in interval)
        cells = [
            element("th", line.name),
            element("td", f"{value:z.{line.decimals}f} {line.unit}", class_="value"),
            element("td", bounds, element("small", (note or {}).get(line.key, "")), class_="interval"),
            element("td", line.normal, class_="note normal"),
            element("td", line.definition, class_="note"),
        ]
        rows.append(element("tr", *cells))
    return element("table", element("thead", heading), element("tbody", *rows))


def section(title: str, *content: Markup, explanation: str = "") -> Markup:
    """A titled part of the page."""
    return element("section", element("h2", title), element("p", explanation, class_="note"), *content)


def gallery(figures: Sequence[Markup]) -> Markup:
    """Figures side by side."""
    return element("div", *figures, class_="gallery")


def bullets(items: Sequence[str], otherwise: str = "") -> Markup:
    """A list, or the sentence `otherwise` if there is nothing to list."""
    return element("ul", *(element("li", item) for item in items)) if items else element("p", otherwise)


def write_page(folder: Path, title: str, warnings: Sequence[str], sections: Sequence[Markup]) -> None:
    """Write ``report.html``, which loads nothing from elsewhere. Warnings come before any number."""
    style = Markup(Path(__file__).with_name("report.css").read_text(encoding="utf-8"))
    head = element(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        element("title", title),
        element("style", style),
    )
    body = element(
        "body",
        element("header", element("h1", title), element("p", f"LVMotion {__version__}. {DISCLAIMER}")),
        element("aside", element("h2", "Warnings"), bullets(warnings)) if warnings else "",
        *sections,
    )
    (folder / REPORT_NAME).write_text("<!doctype html>\n" + element("html", head, body, lang="en"), encoding="utf-8")

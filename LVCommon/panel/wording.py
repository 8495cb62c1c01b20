"""Rich text that both panels show."""

from collections.abc import Iterable
from html import escape

WARNING_COLOR = "#c86400"
"""Readable on Slicer's light and dark themes."""


def warningText(warnings: Iterable[str]) -> str:
    """A line for each warning that is not empty."""
    return "<br>".join(f'<span style="color:{WARNING_COLOR}">{escape(text)}</span>' for text in warnings if text)

"""The user's own words inside a message. They may name a patient, so they are shown but never stored."""

import re

LONGEST_QUOTE = 40


def quoted(text: str) -> str:
    """A label, a name or a cell, in the form that `without_quoted` finds again."""
    return "'" + " ".join(str(text)[:LONGEST_QUOTE].replace("'", "\N{RIGHT SINGLE QUOTATION MARK}").split()) + "'"


def without_quoted(message: str) -> str:
    """The message with ``[text]`` for all that it quotes, except the names of columns."""
    pattern = r"(?P<column>\b(?:under|column|Name it) '\w+')|(?<!\w)'.*?'(?!\w)"
    return re.sub(pattern, lambda found: found["column"] or "[text]", message)

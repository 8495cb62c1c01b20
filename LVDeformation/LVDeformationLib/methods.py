"""The ways to estimate motion. Light to import, for the command line's help."""

from LVCommon.errors import InputError

METHODS = ("posterior", "remme", "prior-mean")
"""The first is the default."""
APICAL_VIEWS = ("a4c", "a2c", "a3c")


def check_method(method: str) -> None:
    """Refuse a name that is none of the `METHODS`."""
    if method not in METHODS:
        raise InputError(f"There is no method '{method}'. Choose one of {', '.join(METHODS)}.")

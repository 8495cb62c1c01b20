"""The two ways in which an analysis stops on purpose."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the cure, and is shown to the user as it is."""


class Cancelled(Exception):
    """Raised by a progress callback when the user cancels."""

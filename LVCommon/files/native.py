"""What the C and C++ readers print about a damaged file, which must not stand beside our one message."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

STANDARD_ERROR = 2


@contextmanager
def native_complaints() -> Iterator[Callable[[], bytes]]:
    """Divert standard error for the block, and give a function that returns what has been printed to it."""
    with ExitStack() as stack:
        printed = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        with suppress(OSError):  # A desktop application may have no standard error.
            console = os.dup(STANDARD_ERROR)
            stack.callback(os.close, console)
            stack.callback(os.dup2, console, STANDARD_ERROR)
            os.dup2(printed.fileno(), STANDARD_ERROR)

        def complaints() -> bytes:
            printed.seek(0)
            return printed.read()

        yield complaints

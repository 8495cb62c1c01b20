"""What C and C++ readers need around them: a place for what they print, and paths that they can open."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress

STANDARD_ERROR = 2


@contextmanager
def plain_folder() -> Iterator[None]:
    """Work in an empty folder, so that a file's path is just the ASCII name that we give it.

    On Windows, ITK opens neither network paths nor all characters, and the temporary folder holds the user's name.
    """
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        yield


@contextmanager
def native_complaints() -> Iterator[Callable[[], bytes]]:
    """Divert standard error, so that our one message stands alone; give a function that returns what was printed."""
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

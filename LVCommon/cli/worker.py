"""A process that analyzes a cohort's studies one after another, so that they share its imports but not its crash."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from LVCommon.cli.arguments import INTERRUPTED_STATUS

PROGRAM = "import sys; from LVCommon.cli.worker_process import serve; sys.exit(serve(sys.argv[1]))"


class Worker:
    """Runs ``analyze`` of `module` in another process, which starts on first use. Use it from one thread at a time.

    The process has `environment` beside this one's.
    """

    def __init__(self, module: str, environment: Mapping[str, str] | None = None) -> None:
        self._module, self._environment, self._resources = module, environment or {}, ExitStack()
        self._process: Any = None

    def analyze(self, arguments: Sequence[str | Path]) -> tuple[list[Path], str | None]:
        """Return the files that the readers opened and, if the input was bad, the message.

        Raises `subprocess.CalledProcessError` if the process dies. The next study gets a new one.
        """
        if self._process:
            try:
                return self._ask(arguments)
            except subprocess.CalledProcessError as crash:
                # An earlier study may have done the harm, so only a new process can tell.
                if crash.returncode == INTERRUPTED_STATUS:
                    raise
        self._start()
        return self._ask(arguments)

    def close(self) -> None:
        """End the process, and wait for it."""
        self._process = None
        with suppress(OSError):  # The pipe to a dead process cannot be flushed.
            self._resources.close()

    def _start(self) -> None:
        self._printed = self._resources.enter_context(TemporaryFile(buffering=0))  # noqa: SIM115
        command = [sys.executable, "-P", "-X", "utf8", "-c", PROGRAM, self._module]
        environment, pipe = {**os.environ, **self._environment}, subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._printed, env=environment)
        self._process = self._resources.enter_context(process)

    def _ask(self, arguments: Sequence[str | Path]) -> tuple[list[Path], str | None]:
        process, start = self._process, os.fstat(self._printed.fileno()).st_size
        with suppress(OSError):  # A dead process shows in the missing answer.
            process.stdin.write(json_line(list(map(str, arguments))))
            process.stdin.flush()
        for line in process.stdout:
            # Python's start-up may have printed something before `serve` took over the pipe.
            if line.startswith(b'{"inputs"') and line.endswith(b"\n"):
                answer = json.loads(line)
                return list(map(Path, answer["inputs"])), answer["error"]
        status = process.wait()
        self._printed.seek(start)
        last_words = self._printed.read().decode(errors="replace")
        self.close()
        raise subprocess.CalledProcessError(status, process.args, stderr=last_words)


class Workers:
    """Lends each thread a `Worker` of its own, and starts another only if none is idle."""

    def __init__(self, module: str, environment: Mapping[str, str] | None = None) -> None:
        self._module, self._environment, self._idle = module, environment, list[Worker]()

    @contextmanager
    def lend(self) -> Iterator[Worker]:
        """Give the one that was used last."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(self._module, self._environment)
        try:
            yield worker
        finally:
            self._idle.append(worker)

    def close(self) -> None:
        """End those that are idle."""
        with suppress(IndexError):  # Another thread may take the last one meanwhile.
            while True:
                self._idle.pop().close()


def json_line(value: object) -> bytes:
    """Return a request or an answer as it goes through the pipe."""
    return json.dumps(value).encode("ascii") + b"\n"

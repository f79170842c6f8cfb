"""The workload that runs a user's command, in any language."""

import json
import math
import os
import re
import selectors
import signal
import subprocess
import sys
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from .arguments import filled
from .rounds import BadReport, Rounds, numbers
from .workload import INCLUDE_HINT, OwnCode, Trial

# A longer line is no report, and only its end is held.
_MAX_LINE_BYTES = 2**20
_POLL_SECONDS = 0.05
_COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|\x08")


@dataclass
class OwnCommand(OwnCode):
    uses_tensorflow = False

    arguments: Sequence[str]
    # Finds the metrics in plain text. Without it, each line of JSON is a report.
    pattern: str | None

    def evaluate(self, trial: Trial) -> None:
        process = self._start(filled(self.arguments, trial.config, str(trial.folder)))
        last_line = ""
        try:
            self.workplace.guard(process.pid)
            with closing(_lines(process)) as lines:
                for line in lines:
                    last_line = line or last_line
                    self._read(line, trial.rounds)
                    if trial.rounds.enough:
                        return
            code = process.wait()
        finally:
            _end(process)
            self.workplace.guard(None)
        if code:
            end = f"exited with status {code}" if code > 0 else f"was ended by signal {-code}"
            hint = f" {INCLUDE_HINT}" if re.search("no such file|no module named", last_line, re.I) else ""
            raise BadReport(f"The command {end}. {last_line[-500:]}{hint}".strip())
        if not trial.rounds.metrics:
            example = json.dumps({self.aim.metrics[0]: 0.3})
            raise BadReport(
                "No line of the command's output matches --metric-pattern."
                if self.pattern
                else f"The command printed no JSON like {example}. For plain text, give --metric-pattern."
            )

    def _start(self, arguments: list[str]) -> "subprocess.Popen[bytes]":
        program = self.workplace.folder / arguments[0]
        if program.is_file() and not Path(arguments[0]).is_absolute():
            program.chmod(0o700)  # A zip has lost that.
        # `python` is the worker's own, which has the run's packages. Unbuffered, it can be pruned in time.
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        try:
            return subprocess.Popen(
                arguments,
                env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **self.variables},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise BadReport(f"The worker cannot run {arguments[0]}: {error.strerror}.") from None

    def _read(self, line: str, rounds: Rounds) -> None:
        report: dict[str, Any] = {}
        if self.pattern:
            for found in re.finditer(self.pattern, line):
                for name, text in (found.groupdict() or {self.aim.metrics[0]: found[1]}).items():
                    with suppress(ValueError):
                        report[name] = float((text or "").rstrip(".,"))
        elif line.startswith("{"):
            with suppress(ValueError):
                # Most languages write NaN as null. Text is no report, as in an echo of {"loss": "mse"}.
                report = numbers({name: math.nan if x is None else x for name, x in json.loads(line).items()})
        if report:
            rounds.add(report)


def _lines(process: "subprocess.Popen[bytes]") -> Generator[str]:
    """Of both streams, as they come, until the process has ended. All is passed on to the trial's output."""
    with selectors.DefaultSelector() as selector:
        for pipe in (process.stdout, process.stderr):
            assert pipe
            selector.register(pipe, selectors.EVENT_READ, bytearray())
        while selector.get_map():
            # A child that it left running would hold the pipes open.
            ended = process.poll() is not None
            if ended:
                _end_group(process)
            ready = [key for key, _ in selector.select(_POLL_SECONDS)]
            for key in ready or (list(selector.get_map().values()) if ended else []):
                chunk = os.read(key.fd, 2**16) if ready else b""
                os.write(1, chunk)
                if not chunk:
                    selector.unregister(key.fileobj)
                *lines, rest = re.split(rb"[\r\n]", bytes(key.data) + (chunk or b"\n"))
                key.data[:] = rest[-_MAX_LINE_BYTES:]
                yield from (_COLOURS.sub("", line.decode(errors="replace")).strip() for line in lines)


def _end_group(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With its children, also those in a process group of their own."""
    with process:
        with suppress(psutil.Error):
            for child in (
                psutil.Process(process.pid).children(recursive=True) if process.poll() is None else ()
            ):
                with suppress(psutil.Error):
                    child.kill()
        _end_group(process)

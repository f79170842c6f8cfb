"""Waits for a run at the terminal. Progress goes to standard error, and the result to standard output."""

import re
import signal
import sys
from collections.abc import Iterator

from ..errors import RunFailed
from ..run import Run
from ..store.status import Status
from ..text import printable
from .options import Place
from .output import print_json, print_result, wrapped

_TIME_STAMP = len("2000-01-01T00:00:00Z ")
# The result or the error says how it ended, and the leaderboard is for those who only have the log.
_UNSHOWN = re.compile(r"Failed: |Interrupted: |Leaderboard: |  \d\. ")


def see_through(run: Run, place: Place, detach: bool, json: bool) -> None:
    if detach:
        print(
            f"Started {run.name}. Follow it with `evotune logs {run.name} --follow{place.flags()}`.",
            file=sys.stderr,
        )
        if json:
            print_json({"name": run.name, "status": "starting"})
        else:
            print(run.name)
        return
    way_on = f"Go on with `evotune resume {run.name}{place.flags()}`."
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        (_draw if sys.stderr.isatty() else _print)(_this_attempt(run))
    except KeyboardInterrupt:
        print("Interrupting; every finished candidate is kept.", file=sys.stderr)
        run.stop(now=True)
        print(way_on, file=sys.stderr)
        raise
    try:
        run.wait()
    except RunFailed as error:
        raise RunFailed(
            f"{error}\n{way_on}" if run.status().status == "interrupted" else str(error)
        ) from None
    (print_json if json else print_result)(run.best())


def _this_attempt(run: Run) -> Iterator[tuple[Status, list[str]]]:
    for state, lines in run.watch(latest_attempt=True):
        news = [line[_TIME_STAMP:] for line in lines]
        yield state, [wrapped(line, sys.stderr) for line in news if not _UNSHOWN.match(line)]


def _print(updates: Iterator[tuple[Status, list[str]]]) -> None:
    for _, lines in updates:
        for line in lines:
            print(line, file=sys.stderr, flush=True)


def _draw(updates: Iterator[tuple[Status, list[str]]]) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
    from rich.table import Column

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    # A column of its own lets a long caption wrap, where the default would cut it.
    caption = TextColumn("{task.description}", markup=False, table_column=Column())
    columns = SpinnerColumn(), BarColumn(bar_width=12, table_column=Column(min_width=12)), caption
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as progress:
        bar = progress.add_task("starting Ray", total=None)
        for state, lines in updates:
            for line in lines:
                console.print(line)
            total = None if state.seconds_left is None else state.spent + state.seconds_left
            progress.update(bar, description=printable(_caption(state)), completed=state.spent, total=total)


def _caption(state: Status) -> str:
    if state.status == "waiting":
        return f"waiting: {state.message}"
    if not state.activity.slots:
        return "starting Ray" if state.status == "starting" else "starting workers"
    stage = state.message or ("stopping" if state.status == "stopping" else None)
    return f"{stage}: {state.progress()}" if stage else state.progress()

"""Puts a run's sections together as one page."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ..experiments.kinds import KINDS
from ..store.status import Status
from .blocks import MOST_ROWS, Block, Section, Table, Text, counted, last_name, spelled
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..run import Run

_MOST_ERRORS = 5
# Options that name a file.
_PLACES = ("data", "function", "builder", "dataset", "include")


def render_report(run: "Run") -> str:
    """One HTML page that loads nothing, of the run as it stands."""
    snapshot = Snapshot.of(run)
    report = KINDS[snapshot.spec["kind"]].report()
    makers = (*report.SECTIONS, _run_details)
    return _template().render(
        run=snapshot.status,
        subject=report.subject(snapshot),
        notice=_notice(snapshot),
        sections=[section for make in makers if (section := make(snapshot)).blocks],
        written=_moment(datetime.now(UTC)),
    )


def _notice(run: Snapshot) -> str | None:
    """What a reader must know first, unless the run simply finished."""
    state = Status.from_json(run.status)
    reason = f": {state.message.rstrip('.')}" if state.message else ""
    so_far = state.progress() if state.counts.candidates else "no candidate has been trained"
    if state.active:
        return f"This run is still {state.status}{reason}. So far: {so_far}. Write the report again for more."
    resume = f"The command evotune resume {run.status['name']} goes on from there."
    return {
        "failed": f"This run failed{reason}.",
        "interrupted": f"This run was interrupted{reason}. So far: {so_far}. {resume}",
        "stopped": f"This run was stopped early: {so_far}. {resume}",
    }.get(state.status)


def _run_details(run: Snapshot) -> Section:
    ends = Counter(candidate.status for candidate in run.candidates)
    tally = ", ".join(f"{count:,} {status}" for status, count in ends.most_common())
    story = (
        f"Created {_moment(datetime.fromisoformat(run.status['created']))}. "
        f"Time used: {timedelta(seconds=round(run.status['spent']))}. "
        f"{counted(ends.total(), 'candidate')}{f': {tally}' if tally else ''}."
    )
    errors = Counter(candidate.error for candidate in run.candidates if candidate.error)
    rarer = f"The commonest of {len(errors):,} messages." if len(errors) > _MOST_ERRORS else ""
    options = [
        [name, last_name(value) if name in _PLACES else value]
        for name, value in run.spec.items()
        if name != "space" and value not in (None, [], {})
    ]
    blocks: list[Block] = [
        Text(story),
        Table("Why candidates failed", ["message", "candidates"], errors.most_common(_MOST_ERRORS), rarer),
        Table("Options", ["option", "value"], options, folded=True),
    ]
    return Section("Run", blocks)


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["spelled"] = spelled
    return environment.get_template("page.html", globals={"most_rows": MOST_ROWS})

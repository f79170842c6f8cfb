"""Puts a run's sections together as one page."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ..experiments.kinds import KINDS
from .blocks import MAX_ROWS, Block, Link, Section, Table, Text, counted, last_name, spelled
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..run import Run

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
TEMPLATE = Path(__file__).with_name("page.html")
_MAX_ERRORS = 5
# Options that name a file.
_PLACES = ("data", "function", "builder", "dataset", "include", "mlflow")


def render_report(run: "Run") -> str:
    """One HTML page that loads nothing, of the run as it stands."""
    snapshot = Snapshot.read(run._client.store, run.name)
    written = _moment(datetime.now(UTC))
    return render(TEMPLATE, run.name, sections(snapshot), **heading(snapshot), written=written)


def sections(run: Snapshot) -> list[Section]:
    return [make(run) for make in (*KINDS[run.spec["kind"]].report().SECTIONS, _run_details)]


def heading(run: Snapshot) -> dict[str, Any]:
    """What the template puts under a run's name."""
    subject = KINDS[run.spec["kind"]].report().subject(run)
    return {"subject": subject, "notice": _notice(run), "state": run.state.status}


def render(template: Path, title: str, sections: Sequence[Section], **parts: Any) -> str:
    """`template` is the report's, or one that extends it."""
    usual = {"subject": None, "notice": None, "state": "", "policy": POLICY, "contents": True}
    filled = [section for section in sections if section.blocks]
    return _template(template).render(usual | parts, title=title, sections=filled)


def _notice(run: Snapshot) -> str | None:
    """What a reader must know first, unless the run simply finished."""
    state = run.state
    reason = f": {state.message.rstrip('.')}" if state.message else ""
    so_far = state.progress() if state.counts.candidates else "no candidate has been trained"
    if state.active:
        return f"This run is still {state.status}{reason}. So far: {so_far}."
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
    rarer = f"The commonest of {len(errors):,} messages." if len(errors) > _MAX_ERRORS else ""
    options = [
        [name, last_name(value) if name in _PLACES else value]
        for name, value in run.spec.items()
        if name != "space" and value not in (None, [], {})
    ]
    blocks: list[Block] = [
        Text(story),
        Table("Why candidates failed", ["message", "candidates"], errors.most_common(_MAX_ERRORS), rarer),
        Table("Options", ["option", "value"], options, folded=True),
    ]
    return Section("Run", blocks)


def _moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M} UTC"


@cache
def _template(file: Path) -> Template:
    environment = Environment(
        loader=FileSystemLoader([file.parent, TEMPLATE.parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["spelled"] = spelled
    environment.tests["link"] = lambda value: isinstance(value, Link)
    return environment.get_template(file.name, globals={"max_rows": MAX_ROWS})

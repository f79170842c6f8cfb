"""Puts a run's sections together as one page."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from ..experiments.ensemble import report as ensemble
from ..experiments.optimizers import report as optimizers
from ..experiments.search import report as forecasts
from ..store.lease import State
from . import data
from .blocks import MOST_ROWS, Block, Section, Table, Text, Tiles, counted, spelled, with_unit
from .hyperparameters import hyperparameters
from .populations import learning_curves, populations
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..run import Run

_MOST_ERRORS = 5
# Options that name a place. A report gets passed around, and a URI can hold a password.
_PLACES = ("data", "function", "builder", "dataset", "include")


def render_report(run: "Run") -> str:
    """One HTML page that loads nothing, of the run as it stands."""
    snapshot = Snapshot.of(run)
    makers = (*_SECTIONS[snapshot.spec["kind"]], _run_details)
    return _template().render(
        run=snapshot.status,
        subject=_subject(snapshot),
        notice=_notice(snapshot),
        sections=[section for make in makers if (section := make(snapshot)).blocks],
        written=_moment(datetime.now(UTC)),
    )


def _subject(run: Snapshot) -> str:
    spec, result = run.spec, run.result
    if spec["kind"] == "tune":
        aim = "highest" if spec["mode"] == "max" else "lowest"
        return f"A search for the {aim} {spec['metric']} of {_last_name(spec['function'] or spec['builder'])}"
    target = with_unit(result.get("target") or spec["target"] or "a series", result.get("unit"))
    if spec["kind"] == "search":
        ahead = "1 step" if spec["horizon"] == 1 else f"1 to {spec['horizon']} steps"
        return f"A search for the best forecaster of {target}, {ahead} ahead"
    opening = "An ensemble of random LSTMs" if spec["kind"] == "ensemble" else "Optimizers compared"
    return f"{opening} on {target}"


def _notice(run: Snapshot) -> str | None:
    """What a reader must know first, unless the run simply finished."""
    state = State.of(run.status)
    reason = f": {state.message.rstrip('.')}" if state.message else ""
    so_far = state.progress() if state.candidates else "no candidate has been trained"
    if state.active:
        return f"This run is still {state.status}{reason}. So far: {so_far}. Write the report again for more."
    resume = f"The command evotune resume {run.status['name']} goes on from there."
    return {
        "failed": f"This run failed{reason}.",
        "interrupted": f"This run was interrupted{reason}. So far: {so_far}. {resume}",
        "stopped": f"This run was stopped early: {so_far}. {resume}",
    }.get(state.status)


def _tuning_verdict(run: Snapshot) -> Section:
    result = run.result
    if not result.get("headline"):
        return Section("Verdict", [])
    metrics = {result["metric"]: result["score"]} | result["validation"]
    caution = (
        "The best of many scores is partly luck. To know what it is worth, test the config on unused data."
    )
    tiles = Tiles([(spelled(value), name) for name, value in metrics.items()][:8])
    return Section("Verdict", [Text(result["headline"][0], "lead"), tiles, Text(caution, "note")])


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
        [name, _last_name(value) if name in _PLACES else value]
        for name, value in run.spec.items()
        if name != "space" and value not in (None, [], {})
    ]
    blocks: list[Block] = [
        Text(story),
        Table("Why candidates failed", ["message", "candidates"], errors.most_common(_MOST_ERRORS), rarer),
        Table("Options", ["option", "value"], options, folded=True),
    ]
    return Section("Run", blocks)


def _last_name(place: Any) -> Any:
    if isinstance(place, list):
        return list(map(_last_name, place))
    path = place.partition("?")[0] if "://" in place else place
    return PurePosixPath(path.replace("\\", "/")).name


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


_SECTIONS: dict[str, Sequence[Callable[[Snapshot], Section]]] = {
    "search": (
        forecasts.verdict,
        forecasts.forecasts,
        forecasts.inputs,
        populations,
        hyperparameters,
        learning_curves,
        data.search_data,
    ),
    "tune": (_tuning_verdict, hyperparameters, populations, learning_curves),
    "ensemble": (*ensemble.SECTIONS, data.data),
    "optimizers": (*optimizers.SECTIONS, data.data),
}

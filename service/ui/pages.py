"""The site's pages, by path."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from ...trainables.errors import InputError
from ..client import Client
from ..experiments.kinds import KINDS
from ..listing import Metric, flattened, metrics_of, status_of
from ..report import page as report
from ..report.blocks import Block, Code, Figures, Link, Section, Table, Text, counted, spelled
from ..report.parallel import parallel_coordinates
from ..report.progress import best_so_far, curves
from ..report.snapshot import Snapshot
from ..run import Run
from ..text import without_credentials
from .selection import filtered, ordered

T = TypeVar("T")
Query = Mapping[str, Sequence[str]]

POLICY = f"{report.POLICY}; script-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'"
PAGE_ROWS = 50
_LEADERS, _LOG_LINES, _MAX_COMPARED = 5, 15, 16
# An answer is reused for this many times as long as it took: milliseconds on a disk, and seconds via a job.
REUSE = 3
_MAX_ANSWERS = _MAX_COMPARED + 1
_TEMPLATE = Path(__file__).with_name("site.html")


class NoSuchPage(LookupError):
    pass


class Pages:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._answers: dict[tuple[str, ...], tuple[float, Any]] = {}
        # Ray's job client changes the process's environment while it is called.
        self._asking = threading.Lock()

    def render(self, path: Sequence[str], query: Query) -> str:
        match path:
            case []:
                return self._runs(query)
            case ["compare"]:
                return self._comparison(list(dict.fromkeys(query.get("run", []))))
            case ["runs", name]:
                return _overview(self._snapshot(name))
            case ["runs", name, "candidates"]:
                return _candidates(self._snapshot(name), query)
            case ["runs", name, "candidates", id]:
                return self._candidate(self._snapshot(name), id)
            case ["runs", name, "report"]:
                run = self._snapshot(name)
                return _run_page(run, "Report", report.sections(run), live=False, contents=True)
            case ["runs", name, "log"]:
                run = self._snapshot(name)
                return _run_page(run, "Log", [Section("Log", [Code("\n".join(run.log))])])
        raise NoSuchPage("There is no such page.")

    @staticmethod
    def refusal(title: str, reason: str) -> str:
        return _page(title, [], notice=reason, state="failed")

    def _ask(self, key: tuple[str, ...], fetch: Callable[[], T]) -> T:
        with self._asking:
            good_until, answer = self._answers.pop(key, (0.0, None))
            if (began := time.monotonic()) >= good_until:
                answer = fetch()
                good_until = time.monotonic() + REUSE * (time.monotonic() - began)
            self._answers = dict([*self._answers.items(), (key, (good_until, answer))][-_MAX_ANSWERS:])
            return answer  # pyright: ignore[reportReturnType]

    def _snapshot(self, name: str) -> Snapshot:
        return self._ask(("run", name), lambda: Snapshot.read(self._client.store, name))

    def _runs(self, query: Query) -> str:
        runs = self._ask(("list",), self._client.list)
        shown, pager = _paged(runs, query)
        rows = [
            [
                Link(run["name"], _path(run["name"]), choice="run"),
                run["kind"],
                run["status"],
                Figures(f"{run['candidates']:,}" + (f" of {run['planned']:,}" if run["planned"] else "")),
                run["best"] or run["message"],
                run["target"],
                Figures(timedelta(seconds=round(run["spent"]))),
                run["created"][:16].replace("T", " "),
            ]
            for run in shown
        ]
        columns = ["name", "kind", "status", "candidates", "best", "target", "time used", "created (UTC)"]
        empty = Text("This store has no runs yet. One that you start will appear here.")
        blocks = [Table(counted(len(runs), "run"), columns, rows, split=False) if rows else empty]
        return _page("Runs", [Section("", blocks)], live=True, compare=True, pager=pager)

    def _comparison(self, names: Sequence[str]) -> str:
        if not 0 < len(names) <= _MAX_COMPARED:
            return _page("Comparison", [], notice=f"Tick up to {_MAX_COMPARED} runs in the list of runs.")
        runs = [self._snapshot(name) for name in names]
        links = [Link(name, _path(name)) for name in names]
        rows = [
            [link, *(run.status[key] for key in ("status", "candidates", "best")), round(run.status["spent"])]
            for link, run in zip(links, runs, strict=True)
        ]
        # Only like scores can share an axis.
        groups = defaultdict(list)
        for run in runs:
            groups[Metric.of(run.spec), run.result.get("target")].append(run)
        blocks: list[Block] = [Table("", ["run", "status", "candidates", "best", "seconds"], rows)]
        for (_, target), alike in groups.items():
            blocks += best_so_far(alike, f" of {target}" if target else "", legend=True)
        specs = _differences("Specs", links, [run.spec | {"name": None} for run in runs])
        configs = _differences("Best configs", links, [run.result["config"] or {} for run in runs])
        sections = [Section("", blocks), Section("What differs", [specs, configs])]
        return _page("Comparison", sections, live=any(run.state.active for run in runs))

    def _candidate(self, run: Snapshot, id: str) -> str:
        name, metric = run.status["name"], Metric.of(run.spec)
        by_id = {each.id: each for each in run.candidates}
        if not (candidate := by_id.get(id)):
            raise NoSuchPage(f"Run {name} has no candidate {id}.")
        parent = by_id.get(candidate.parent or "")
        about = (
            {"status": status_of(candidate)}
            | {
                key: getattr(candidate, key)
                for key in ("population", "generation", "epochs", "started", "seconds")
            }
            | {"continues": candidate.parent and Link(candidate.parent, _path(name, candidate.parent))}
        )
        facts = metrics_of(candidate, metric)
        facts |= {key: value for key, value in about.items() if value is not None and key not in facts}
        blocks: list[Block] = [
            *([Text(candidate.error, "lead")] if candidate.error else []),
            _named_values("Config", flattened(candidate.config)),
            _named_values("Result", facts),
            *curves(candidate, metric, parent.details.get("rounds", 0) if parent else 0),
        ]
        lines = self._ask(("log", name, id), lambda: list(Run(self._client, name).logs(candidate=id)))
        log = Code("\n".join(lines)) if lines else Text("The store has no output of this candidate.", "note")
        sections = [Section(f"Candidate {id}", blocks), Section("Log", [log])]
        return _run_page(run, None, sections, live=candidate.status == "running")


def _overview(run: Snapshot) -> str:
    leaders = [row for row, each in enumerate(run.listing.candidates[:_LEADERS]) if each.eligible]
    names = [name for name in run.listing.table if name not in ("population", "generation")]
    progress = [*best_so_far([run]), Table("The best candidates", names, _cells(run, names, leaders))]
    log = [Code("\n".join(run.log[-_LOG_LINES:]))] if run.log else []
    verdict = KINDS[run.spec["kind"]].report().SECTIONS[0](run)
    return _run_page(
        run,
        "Overview",
        [Section("Progress", progress if leaders else []), verdict, Section("Latest log", log)],
    )


def _candidates(run: Snapshot, query: Query) -> str:
    columns, text = run.listing.table, _last(query, "filter")
    order = {key: value for key in ("sort", "descending") if (value := _last(query, key))}
    try:
        rows = filtered(columns, text)
    except InputError as error:
        return _run_page(run, "Candidates", [], notice=str(error), state="failed", filter=text, order=order)
    sort, descending = order.get("sort"), "descending" in order
    if sort in columns:
        rows = ordered(columns[sort], rows, descending)

    def heading(name: str) -> Link:
        reverse = {"descending": "1"} if name == sort and not descending else {}
        arrow = "" if name != sort else " ↓" if descending else " ↑"
        return Link(name + arrow, "?" + urlencode({"filter": text, "sort": name, **reverse}))

    shown, pager = _paged(rows, query)
    title = f"{len(rows):,} of {counted(len(run.candidates), 'candidate')}"
    cells = _cells(run, list(columns), shown)
    table = Table(title, list(map(heading, columns)), cells, split=False) if shown else Text(f"{title}.")
    sections = [Section("", [*parallel_coordinates(run.listing, rows), table])]
    return _run_page(run, "Candidates", sections, filter=text, order=order, pager=pager)


def _cells(run: Snapshot, names: Sequence[str], rows: Sequence[int]) -> list[list[Any]]:
    ids, *others = map(run.listing.table.__getitem__, names)
    return [[Link(ids[row], _path(run.status["name"], ids[row])), *(c[row] for c in others)] for row in rows]


def _named_values(title: str, values: Mapping[str, Any]) -> Table:
    """Each is spelled alone, since they have no common scale."""
    return Table(title, ["name", "value"], [[name, spelled(v)] for name, v in values.items()], half=True)


def _differences(title: str, links: Sequence[Link], documents: Sequence[Mapping[str, Any]]) -> Block:
    flat = [flattened(document) for document in documents]
    rows = [
        [name, *(spelled(without_credentials(v) if isinstance(v, str) else v) for v in values)]
        for name in dict.fromkeys(name for each in flat for name in each)
        if len(set(map(repr, values := [each.get(name) for each in flat]))) > 1
    ]
    return Table(title, ["name", *links], rows) if rows else Text(f"{title}: nothing.")


def _paged(rows: Sequence[T], query: Query) -> tuple[Sequence[T], list[Link]]:
    """The rows of the page that the query asks for, and links to the others."""
    last, asked = max(1, -(-len(rows) // PAGE_ROWS)), _last(query, "page")[:9]
    page = min(max(int(asked), 1), last) if asked.isdecimal() else 1
    links = [
        Link(f"{word} ({number} of {last})", "?" + urlencode({**query, "page": number}, doseq=True))
        for word, number in (("First", 1), ("Previous", page - 1), ("Next", page + 1), ("Last", last))
        if 1 <= number <= last and number != page
    ]
    return rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS], links


def _last(query: Query, key: str) -> str:
    return query.get(key, [""])[-1]


def _path(run: str, candidate: str | None = None) -> str:
    return f"/runs/{quote(run, safe='')}" + (f"/candidates/{quote(candidate, safe='')}" if candidate else "")


def _run_page(run: Snapshot, tab: str | None, sections: Sequence[Section], **parts: Any) -> str:
    name = run.status["name"]
    tabs = [Link("Overview", _path(name))]
    tabs += [Link(title, f"{_path(name)}/{title.lower()}") for title in ("Candidates", "Report", "Log")]
    usual = report.heading(run) | {"tabs": tabs, "current": tab, "live": run.state.active}
    return _page(name, sections, **usual | parts)


def _page(title: str, sections: Sequence[Section], **parts: Any) -> str:
    usual = {"tabs": [], "pager": [], "filter": None, "compare": False, "live": False, "contents": False}
    return report.render(_TEMPLATE, title, sections, policy=POLICY, **usual | parts)

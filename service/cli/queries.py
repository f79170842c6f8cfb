"""Commands that only read the store."""

import sys
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from ..listing import Listing, distinct, standing
from ..records import Candidate
from ..store.status import Status
from ..text import printable
from .options import HERE, Json, Name, Place
from .output import print_json, print_result, print_table, say, write_csv

CsvFile = Annotated[Path | None, Parameter(help="Write a CSV file instead of a table.")]


def list_runs(*, json: Json = False, place: Place = HERE) -> None:
    runs = place.client().list()
    if json:
        print_json(runs)
        return
    columns = ("name", "status", "candidates", "best", "kind", "target", "created")
    shown = [run | {"created": f"{run['created'][:19]}Z" if run["created"] else None} for run in runs]
    print_table(columns, ([*map(run.get, columns)] for run in shown), whole=False)
    for run in runs:
        if run["status"] == "damaged":
            print(printable(run["message"]), file=sys.stderr)


def status(name: Name, /, *, json: Json = False, place: Place = HERE) -> None:
    document = place.run(name).status()
    if json:
        print_json(document)
        return
    state = Status.from_json(document)
    say(f"{name}: {state.status}" + (f" ({state.message})" if state.message else ""))
    generation = "" if state.counts.generation is None else f"generation {state.counts.generation}, "
    say(f"{generation}{state.progress()}, {timedelta(seconds=round(state.spent))} spent")
    if state.active and state.driver.dashboard:
        say(f"{state.activity.running} training on {state.activity.slots} workers. {state.driver.login()}")
        say(f"Watch it with `evotune ui{place.flags()}`.")
    if state.status == "interrupted":
        say(f"Go on with `evotune resume {name}{place.flags()}`.")


def logs(
    name: Name,
    /,
    *,
    follow: Annotated[bool, Parameter(alias="-f", help="Go on until the run ends.")] = False,
    candidate: Annotated[
        str | None, Parameter(help="Show what this candidate printed, with any traceback.", metavar="ID")
    ] = None,
    json: Json = False,
    place: Place = HERE,
) -> None:
    lines = place.run(name).logs(follow, candidate)
    if json:
        print_json(list(lines))
        return
    for line in lines:
        print(printable(line), flush=True)


def best(name: Name, /, *, json: Json = False, place: Place = HERE) -> None:
    (print_json if json else print_result)(place.run(name).best())


def trials(
    name: Name,
    /,
    *,
    top: Annotated[
        int | None, Parameter(help="Only this many of the best.", validator=validators.Number(gte=1))
    ] = None,
    json: Json = False,
    output: CsvFile = None,
    place: Place = HERE,
) -> None:
    run = place.run(name)
    candidates = run.candidates()
    if top:
        candidates = sorted(candidates, key=standing)[:top]
    if json:
        print_json([{key: value for key, value in vars(c).items() if key != "origin"} for c in candidates])
    if output:
        columns = _csv_columns(Listing(candidates, run.spec()))
        write_csv(output, list(columns), zip(*columns.values(), strict=True))
    elif not json:
        columns = Listing(candidates, run.spec()).table
        print_table(list(columns), zip(*columns.values(), strict=True), whole=False)


def _csv_columns(listing: Listing) -> dict[str, list[Any]]:
    """The journal's fields, the metrics, and the config."""
    names = [field.name for field in fields(Candidate) if field.name not in ("config", "origin")]
    own = {name: [getattr(each, name) for each in listing.candidates] for name in names}
    # A minimised metric that is called `loss` is already there.
    metrics = {name: values for name, values in listing.metrics.items() if own.get(name) != values}
    return own | distinct(metrics, own, "metrics") | distinct(listing.config, listing.config, "config")

"""Commands that only read the store."""

import sys
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..records import Candidate
from ..store.status import Status
from ..text import printable
from .options import HERE, Json, Name, Place
from .output import print_json, print_result, print_table, write_csv

CsvFile = Annotated[Path | None, Parameter(help="Write a CSV file instead of a table.")]


def list_runs(*, json: Json = False, place: Place = HERE) -> None:
    runs = place.client().list()
    if json:
        print_json(runs)
        return
    columns = ("name", "kind", "status", "candidates", "best", "target", "created")
    created = [f"{run['created'][:19]}Z" if run["created"] else None for run in runs]
    print_table(
        columns, ([*map(run.get, columns[:-1]), when] for run, when in zip(runs, created, strict=True))
    )
    for run in runs:
        if run["status"] == "damaged":
            print(printable(run["message"]), file=sys.stderr)


def status(name: Name, /, *, json: Json = False, place: Place = HERE) -> None:
    document = place.run(name).status()
    if json:
        print_json(document)
        return
    state = Status.from_json(document)
    print(printable(f"{name}: {state.status}" + (f" ({state.message})" if state.message else "")))
    generation = "" if state.counts.generation is None else f"generation {state.counts.generation}, "
    print(printable(f"{generation}{state.progress()}, {timedelta(seconds=round(state.spent))} spent"))
    if state.active and state.driver.dashboard:
        print(f"{state.activity.running} training on {state.activity.slots} workers. {state.driver.login()}")
    if state.status == "interrupted":
        print(f"Go on with `evotune resume {name}{place.flags()}`.")


def logs(
    name: Name,
    /,
    *,
    follow: Annotated[bool, Parameter(alias="-f", help="Go on until the run ends.")] = False,
    json: Json = False,
    place: Place = HERE,
) -> None:
    lines = place.run(name).logs(follow)
    if json:
        print_json(list(lines))
        return
    for line in lines:
        print(printable(line), flush=True)


def best(name: Name, /, *, json: Json = False, place: Place = HERE) -> None:
    (print_json if json else print_result)(place.run(name).best())


def trials(name: Name, /, *, json: Json = False, output: CsvFile = None, place: Place = HERE) -> None:
    candidates = place.run(name).candidates()
    if output:
        columns = [field.name for field in fields(Candidate) if field.name not in ("config", "origin")]
        keys = list(dict.fromkeys(key for candidate in candidates for key in candidate.config))
        rows = ([*(getattr(c, key) for key in columns), *map(c.config.get, keys)] for c in candidates)
        write_csv(output, [*columns, *(f"config.{key}" for key in keys)], rows)
    if json:
        print_json([{key: value for key, value in vars(c).items() if key != "origin"} for c in candidates])
    elif not output:
        columns = ["id", "population", "generation", "status", "epochs", "loss", "seconds", "config"]
        print_table(columns, ([getattr(candidate, key) for key in columns] for candidate in candidates))

"""Commands that put a run's result to use."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ...trainables.errors import InputError
from .options import HERE, Json, Name, Place
from .output import print_json, print_table, write_csv
from .queries import CsvFile


def predict(
    name: Name,
    file: Annotated[str, Parameter(help="The history to forecast from, laid out like the run's data.")],
    /,
    *,
    horizon: Annotated[int | None, Parameter(help="Steps ahead. By default, the run's.")] = None,
    level: Annotated[
        float, Parameter(help="The share of outcomes that the interval should hold; 0.9 by default.")
    ] = 0.9,
    output: CsvFile = None,
    json: Json = False,
    place: Place = HERE,
) -> None:
    forecast = place.run(name).model().predict(file, horizon=horizon, level=level)
    columns = [str(column) for column in forecast.columns]
    rows = [
        [value.isoformat() if hasattr(value, "isoformat") else value for value in row]
        for row in forecast.itertuples(index=False)
    ]
    if output:
        write_csv(output, columns, rows)
    if json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif not output:
        print_table(columns, rows)


def export(
    name: Name,
    folder: Annotated[Path, Parameter(help="A new or empty folder.")],
    /,
    *,
    json: Json = False,
    place: Place = HERE,
) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not an empty folder, and exporting could overwrite it. Name a new one."
        )
    place.run(name).export(folder)
    _announce(name, folder, json)


def report(
    name: Name,
    /,
    *,
    output: Annotated[Path | None, Parameter(help="Where to write it. By default, NAME-report.html.")] = None,
    json: Json = False,
    place: Place = HERE,
) -> None:
    page = place.run(name).report()
    output = output or Path(f"{name}-report.html")
    output.write_text(page, encoding="utf-8")
    _announce(name, output, json)


def _announce(name: str, path: Path, json: bool) -> None:
    if json:
        print_json({"name": name, "path": str(path)})
    else:
        print(path)

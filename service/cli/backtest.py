"""The command that scores a model on rows that it has not seen."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from ...trainables.names import BASELINES
from ...trainables.series import Series
from .forecasting import Horizon, Level, quiet_tensorflow
from .options import HERE, Json, Name, Place
from .output import print_json, print_table, printable


def backtest(
    name: Name,
    file: Annotated[str, Parameter(help="A history that goes on past the run's data, laid out like it.")],
    /,
    *,
    since: Annotated[
        str | None,
        Parameter(help="Score the rows from this time on. By default, those after the run's data."),
    ] = None,
    horizon: Horizon = None,
    level: Level = 0.9,
    json: Json = False,
    place: Place = HERE,
) -> None:
    quiet_tensorflow()
    run = place.run(name)
    model, seen = run.model(), Series.from_bytes(run.read("series.npz") or b"")
    best, layout = run.best(), model.layout
    # A refit does not replace the run's series. Its times are on the clock of the refitted model.
    last, clock = (
        (best.rows.delivered_model.end, layout) if best.get("refitted") else (seen.times.max(), seen.layout)
    )
    unseen = clock.time_index(clock.times_after(last, 1))[0]
    found = model.score(file, unseen if since is None else since, horizon, level)
    flattered = found.starts_before(unseen)
    if json:
        print_json(
            {
                "name": name,
                "target": layout.target,
                "unit": layout.unit,
                "unseen": not flattered,
                **asdict(found),
            }
        )
        return
    unit = f" in {layout.unit}" if layout.unit else ""
    print(
        printable(
            f"{name}: {layout.target}{unit}, {found.origins:,} forecasts from {found.start} to {found.end}"
        )
    )
    if flattered:
        print(f"The run has seen the rows before {unseen}, so scores on those flatter it.")
    print(found.verdict)
    print(f"{level:.0%} intervals covered {found.coverage:.0%} of the values.\n")
    scores = {"model": found.model} | {BASELINES[key]: each for key, each in found.baselines.items()}
    rows = [[key, *map(each.get, ("mse", "rmse", "mae", "pinball"))] for key, each in scores.items()]
    print_table(["forecaster", "MSE", "RMSE", "MAE", "pinball"], rows)

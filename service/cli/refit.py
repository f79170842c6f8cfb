"""The command that keeps a model current."""

from typing import Annotated

from cyclopts import Parameter

from ...trainables.engine import devices
from .forecasting import quiet_tensorflow
from .options import HERE, Json, Name, Place
from .output import print_json


def refit(
    name: Name,
    file: Annotated[str, Parameter(help="All the rows to train on, laid out like the run's data.")],
    /,
    *,
    json: Json = False,
    place: Place = HERE,
) -> None:
    run = place.client().get(name)
    quiet_tensorflow()
    # As a worker does, so that it finds the programs that the search compiled.
    devices.configure(cpus=1, gpu_share=0, tensorflow=True)
    best = run.refit(file).best()
    if json:
        print_json(best)
    else:
        rows = best.rows.delivered_model
        print(f"Refitted {name} on {rows.readings:,} readings, from {rows.start} to {rows.end}.")

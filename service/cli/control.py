"""Commands that change a run."""

import sys
from typing import Annotated

from cyclopts import Parameter

from . import BEGAN
from .following import see_through
from .options import HERE, Detach, Json, Name, Place
from .output import print_json, print_result


def stop(
    name: Name,
    /,
    *,
    now: Annotated[bool, Parameter(help="Drop the running candidates and the closing steps too.")] = False,
    detach: Annotated[bool, Parameter(help="Do not wait for it to end.")] = False,
    json: Json = False,
    place: Place = HERE,
) -> None:
    if not (now or detach):
        print(f"Letting {name} finish its running candidates; --now does not wait for them.", file=sys.stderr)
    (print_json if json else print_result)(place.run(name).stop(now, wait=not detach).best())


def _replacing(purpose: str) -> Parameter:
    return Parameter(help=f"{purpose} By default, as before.")


def resume(
    name: Name,
    /,
    *,
    budget: Annotated[str | None, Parameter(help="Time from now. By default, what the run has left.")] = None,
    trials: Annotated[int | None, Parameter(help="Candidates in all, the finished ones included.")] = None,
    slots: Annotated[int | None, _replacing("How many trials may run at once.")] = None,
    cpus_per_trial: Annotated[int | None, _replacing("The cores that a trial takes.")] = None,
    gpus_per_trial: Annotated[float | None, _replacing("The share of a GPU that a trial takes.")] = None,
    trial_timeout: Annotated[str | None, _replacing("The longest that a candidate may train.")] = None,
    detach: Detach = False,
    json: Json = False,
    place: Place = HERE,
) -> None:
    given = {
        "slots": slots,
        "cpus_per_trial": cpus_per_trial,
        "gpus_per_trial": gpus_per_trial,
        "trial_timeout": trial_timeout,
    }
    resources = {key: value for key, value in given.items() if value is not None}
    see_through(place.client().resume(name, budget, trials, began=BEGAN, **resources), place, detach, json)


def delete(name: Name, /, *, json: Json = False, place: Place = HERE) -> None:
    place.run(name).delete()
    if json:
        print_json({"name": name, "status": "deleted"})
    else:
        print(f"Deleted {name}.")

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


def resume(
    name: Name,
    /,
    *,
    budget: Annotated[str | None, Parameter(help="Time from now. By default, what the run has left.")] = None,
    trials: Annotated[int | None, Parameter(help="Candidates in all, the finished ones included.")] = None,
    detach: Detach = False,
    json: Json = False,
    place: Place = HERE,
) -> None:
    see_through(place.client().resume(name, budget, trials, began=BEGAN), place, detach, json)


def delete(name: Name, /, *, json: Json = False, place: Place = HERE) -> None:
    place.run(name).delete()
    if json:
        print_json({"name": name, "status": "deleted"})
    else:
        print(f"Deleted {name}.")

"""`evotune cluster`."""

from typing import Annotated

from cyclopts import App, Parameter, validators

from ..cluster import standing
from ..settings import Settings
from ..store.status import Driver
from .options import Json
from .output import print_json

app = App(name="cluster", help="Keep a local cluster and its dashboard up between runs.")


@app.command
def up(
    *,
    cpus: Annotated[
        int | None, Parameter(help="Cores to use. By default, all.", validator=validators.Number(gte=0))
    ] = None,
    gpus: Annotated[
        int | None, Parameter(help="GPUs to use. By default, all.", validator=validators.Number(gte=0))
    ] = None,
    json: Json = False,
) -> None:
    """Start it, on loopback and behind a token. Runs without --address then go to it."""
    running = standing.find()
    cluster, token_file = standing.up(cpus, gpus), str(Settings().token_file())
    if json:
        print_json({"address": cluster.address, "token_file": token_file, "pid": cluster.pid})
        return
    print(f"The local cluster {'was already' if running else 'is'} up, until `evotune cluster down`.")
    print(Driver(dashboard=cluster.address, token_file=token_file).login())


@app.command
def down(*, json: Json = False) -> None:
    """End it. Runs that are still on it are interrupted, and can be resumed."""
    was_up = standing.down()
    if json:
        print_json({"was_up": was_up})
    else:
        print("The local cluster is down." if was_up else "No local cluster was up.")

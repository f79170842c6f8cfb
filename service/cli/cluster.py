"""`evotune cluster`."""

from typing import Annotated, Any

from cyclopts import App, Parameter, validators

from ..cluster import standing
from ..settings import Settings
from ..store.status import Driver
from ..text import without_credentials
from .options import Json
from .output import print_json, print_table, say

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
def status(
    *,
    address: Annotated[str | None, Parameter(help="Another cluster's dashboard, in its place.")] = None,
    json: Json = False,
) -> None:
    """Show whether it is up, its nodes, and the runs that are on it."""
    local = standing.find()
    address = address or Settings().address or (local.address if local else None)
    found = _describe(address) if address else {"up": False, "address": None, "nodes": [], "runs": []}
    if json:
        print_json(found)
    elif not found["up"]:
        say("No local cluster is up, so each run starts a Ray of its own. `evotune cluster up` starts one.")
    else:
        own = local and local.address == found["address"]
        token_file = str(Settings().token_file()) if own else None
        say(f"The cluster is up. {Driver(dashboard=found['address'], token_file=token_file).login()}")
        for rows in filter(None, (found["nodes"], found["runs"])):
            print()
            print_table(list(rows[0]), (list(row.values()) for row in rows))
        if not found["runs"]:
            print("\nNo run is on it.")


def _describe(address: str) -> dict[str, Any]:
    from ..cluster.remote import Cluster

    jobs = Cluster(address, None).jobs
    nodes = [
        {
            "node": node["node_ip"],
            "cpus": node["resources_total"].get("CPU", 0),
            "gpus": node["resources_total"].get("GPU", 0),
            "memory_gib": round(node["resources_total"].get("memory", 0) / 2**30, 1),
        }
        for node in jobs.read("/api/v0/nodes?limit=10000")["data"]["result"]["result"]
        if node["state"] == "ALIVE"
    ]
    runs = [
        {"run": job["metadata"]["name"], "kind": job["metadata"]["kind"], "job": job["submission_id"]}
        for job in jobs.read("/api/jobs/")
        if job["status"] in ("PENDING", "RUNNING")
        and (job["submission_id"] or "").startswith("evotune-")
        and "kind" in (job["metadata"] or {})
    ]
    return {"up": True, "address": without_credentials(jobs.address), "nodes": nodes, "runs": runs}


@app.command
def down(*, json: Json = False) -> None:
    """End it. Runs that are still on it are interrupted, and can be resumed."""
    was_up = standing.down()
    if json:
        print_json({"was_up": was_up})
    else:
        print("The local cluster is down." if was_up else "No local cluster was up.")

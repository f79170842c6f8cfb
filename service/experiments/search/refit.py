"""Keeps a search's model current. It trains in the caller's process, which is quicker than starting Ray."""

from typing import TYPE_CHECKING, Any

from ....trainables.errors import InputError
from ....trainables.forecaster.timeline import END, Timeline
from ...errors import RunFailed
from ...reading.reader import read_history
from ...store.lease import Lease
from ...store.runs import RunStore
from ...store.status import Status
from ...store.writer import RunWriter
from ..base import MODEL_FILE
from .experiment import latest_rows, plan_of, refit_task, widest_of
from .result import SearchResult
from .spec import SearchSpec

if TYPE_CHECKING:
    from ...run import Run


def refit(run: "Run", store: object, data: Any) -> None:
    """Nothing is written until the new model is whole."""
    before = Status.from_json(run.status())
    result = SearchResult.of(run.best()) if run.spec()["kind"] == "search" else None
    if before.active:
        raise InputError(f"Run {run.name} is {before.status}. Wait for it, or run `evotune stop {run.name}`.")
    if not (result and result.test):
        raise InputError(
            f"Run {run.name} is not a search that has delivered its model, so it cannot be refitted."
        )
    if not isinstance(store, RunStore):
        raise InputError(
            "This machine cannot write the cluster's store. Refit where it can, or share a --storage."
        )

    model, rows = _trained(run, result, data)

    lease = Lease.take(store.files, run.name)
    try:
        if lease.status.attempt != before.attempt + 1:
            raise RunFailed(f"Run {run.name} changed while it was refitted, so it stays as it is. Try again.")
        writer = RunWriter(lease)
        writer.write(MODEL_FILE, model)
        update = {"rows": {**(result.rows or {}), "delivered_model": rows}, "refitted": True}
        writer.publish(result.model_copy(update=update).to_json())
    finally:
        lease.renew(status=before.status, message=before.message)


def _trained(run: "Run", result: SearchResult, data: Any) -> tuple[bytes, dict[str, Any]]:
    """The new model, and the rows that trained it."""
    from ....trainables.forecaster import refitting
    from ...model import load_predictor

    old: Any = load_predictor(run.read(MODEL_FILE) or b"")
    spec = SearchSpec.model_validate(run.spec())
    plan = plan_of(spec, latest_rows(spec, read_history(data, old.layout)))
    tasks = [refit_task(spec, each, "final") for each in run.candidates() if each.id in result.finalists]
    try:
        new = refitting.refit(old, plan, tasks, widest_of(result.space))
    except InputError:
        raise
    except Exception as error:
        raise RunFailed(f"The refit failed, so run {run.name} keeps its model: {error}") from error
    return new.to_bytes(), Timeline(plan.series, plan.horizon).describe(None, END)

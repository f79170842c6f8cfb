"""The end of a search: choose the blend, score it once on the test rows, and make the model."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..archive import pack, unpack
from ..baselines import skills
from ..engine.members import Member
from ..metrics import DECILES, coverage, pinball, scores
from ..work import Outcome
from .blend import choose_blend, choose_networks
from .calibration import HeldOut, calibrate
from .findings import error_by_step, permutation_importance, sample_forecasts
from .stages import FittedStage, joined
from .timeline import END
from .trainer import Trainer

# The level of the intervals whose coverage a run reports.
LEVEL = 0.9


def deliver(
    trainer: Trainer, task_id: str, finalists: Sequence[bytes], refitted: dict[str, list[bytes]], seed: int
) -> Outcome:
    began, plan, terms = time.perf_counter(), trainer.plan, trainer.terms
    stored = [unpack(artifact) for artifact in finalists]
    validated = [Member.restore(about["members"][0], arrays["state0"]) for about, arrays in stored]
    name, blend = "network", trainer.folds[-1].design.default_blend
    evidence = _evidence(trainer, plan.folds[0].fit_until, plan.folds[-1].score_until)
    if plan.paper:
        test = final = trainer.folds[-1].on_test_rows()
        outputs, members, lost = stored[0][1]["outputs"], dict.fromkeys(("test", "final"), validated[:1]), 0
    else:
        test, final = trainer.stage("test"), trainer.stage("final")
        kept, refits, lost = _match_refits(validated, refitted)
        each = np.array([stored[place][1]["outputs"] for place in kept])
        truth, weights = trainer.inlier_truth, trainer.weights
        forecasts = np.array([weights * terms.forecast(one, blend) for one in each])
        chosen = choose_networks(forecasts, weights * truth, evidence) if kept else []
        outputs = each[chosen].mean(axis=0) if kept else None
        name, blend = choose_blend(terms, outputs, truth, weights, blend, evidence)
        chosen = chosen if blend.networks else []
        members = {rows: [own[kept[place]] for place in chosen] for rows, own in refits.items()}
    validation = trainer.held_out(terms.forecast(0.0 if outputs is None else outputs, blend))

    scored = model = test.model(members["test"], blend, calibrate(validation, evidence))
    test_outputs = trainer.outputs(test, scored.members).mean(axis=0) if scored.members else 0.0
    tested = test.held_out(test.terms.forecast(test_outputs, blend))
    interval = tested.fan(scored.distribution).interval(np.float64(LEVEL))
    interval = {part: values.numpy() for part, values in interval.items()}
    if not plan.paper:
        # Every choice is made by now, so the test errors may join those behind the distribution.
        both = calibrate(joined([validation, tested]), _evidence(trainer, plan.folds[0].fit_until, END))
        model = final.model(members["final"], blend, both)

    def scores_of(held: HeldOut) -> dict[str, float | None]:
        deciles = held.fan(scored.distribution).quantiles(DECILES).numpy()
        return {**scores(held.truth, held.forecast), "pinball": pinball(held.truth, deciles)}

    forecast = tested.forecast
    result = {
        "forecaster": name,
        "shares": blend._asdict(),
        "lost_refits": lost,
        "networks": len(model.members),
        "validation": scores_of(validation),
        "test": scores_of(tested),
        "baselines": {
            baseline: {"validation": trainer.baselines[baseline], "test": scores(test.truth, simple)}
            for baseline, simple in test.baselines.items()
        },
        "skill": skills(plan.series, test.origins, test.truth, forecast, test.baselines),
        "coverage": {"level": LEVEL, "test": coverage(test.truth, interval["lower"], interval["upper"])},
        "bounds": {"min": model.bounds.low, "max": model.bounds.high},
        "rows": _rows(trainer, test, final),
        "spikes": int(test.spikes.sum()),
        "importance": permutation_importance(scored, test, seed),
    }
    charts = {
        "forecasts": sample_forecasts(test, interval),
        "error_by_step": error_by_step(test, forecast),
    }
    artifact = pack(charts, {"model": np.frombuffer(model.to_bytes(), np.uint8)})
    return Outcome(task_id, seconds=time.perf_counter() - began, details=result, artifact=artifact)


def _evidence(trainer: Trainer, since: int, until: int) -> float:
    """About how many independent forecasts the readings between two times can score."""
    return trainer.timeline.describe(since, until)["readings"] / (1 + trainer.plan.horizon / 2)


def matching(finalists: Sequence[Member], refits: Sequence[Member]) -> dict[int, Member]:
    """The refits, each by the place of a finalist of its own with the same config."""
    found: dict[int, Member] = {}
    for refit in refits:
        for place, finalist in enumerate(finalists):
            if place not in found and (finalist.network, finalist.settings) == (
                refit.network,
                refit.settings,
            ):
                found[place] = refit
                break
    return found


def _match_refits(
    finalists: Sequence[Member], refitted: dict[str, list[bytes]]
) -> tuple[list[int], dict[str, dict[int, Member]], int]:
    """The finalists that have every refit, the refits by rows and finalist, and how many are missing.

    The others are left out of both models, so that the blend and the test score are the delivered model's.
    """
    found: dict[str, dict[int, Member]] = {}
    for rows in ("test", "final"):
        own = [
            Member.restore(about, arrays["weights"]) for about, arrays in map(unpack, refitted.get(rows, []))
        ]
        found[rows] = matching(finalists, own)
    kept = sorted(found["test"].keys() & found["final"].keys())
    return kept, found, sum(len(finalists) - len(own) for own in found.values())


def _rows(trainer: Trainer, test: FittedStage, final: FittedStage) -> dict[str, Any]:
    """Which rows did what. The test score belongs to the model that `tested_model` fitted."""
    describe = trainer.timeline.describe
    return {
        "validation": [describe(*fold) for fold in trainer.plan.folds],
        "test": describe(*trainer.timeline.test),
        "tested_model": describe(None, test.fitted_until),
        "delivered_model": describe(None, final.fitted_until),
    }

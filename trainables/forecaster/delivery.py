"""The end of a search: the blend, its one look at the test rows, and the model."""

import time
from typing import Any

import numpy as np

from ..archive import pack, unpack
from ..engine.members import Member
from ..metrics import scores
from ..work import Outcome
from .blend import choose_shares
from .findings import error_by_step, permutation_importance, sample_forecasts
from .intervals import calibrate
from .model import Forecaster
from .plan import MOST_TEST
from .stages import FittedStage
from .trainer import Trainer
from .workload import Deliver

LEVEL = 0.9


def deliver(trainer: Trainer, task_id: str, order: Deliver) -> Outcome:
    began = time.perf_counter()
    plan, timeline, terms = trainer.plan, trainer.timeline, trainer.terms
    finalists = [unpack(artifact) for artifact in order.finalists]
    outputs = np.mean([arrays["outputs"] for _, arrays in finalists], axis=0)
    name, shares = "network", trainer.folds[-1].design.shares
    if not plan.paper:
        readings = timeline.describe(plan.folds[0].fit_until, plan.folds[-1].score_until)["readings"]
        name, shares = choose_shares(
            terms, outputs, trainer.calm_truth, shares, readings / (1 + plan.horizon / 2)
        )
    validated = terms.forecast(outputs, shares)

    def refitted(rows: str) -> list[Member]:
        parts = map(unpack, order.refitted[rows] if shares[0] else [])
        return [Member.restore(about, arrays["weights"]) for about, arrays in parts]

    if plan.paper:
        test = trainer.folds[-1].scored_on(timeline.test, plan.most(MOST_TEST))
        header, arrays = finalists[0]
        members = [Member.restore(header["members"][-1], arrays["state0"])]
    else:
        test, members = trainer.stage("test"), refitted("test")
    calibration = calibrate(trainer.truth - validated, terms.spread)
    scored = model = Forecaster(plan.series.layout, timeline.ids, test.design, members, shares, calibration)
    forecast = test.terms.forecast(trainer.outputs(test, members).mean(axis=0) if members else 0.0, shares)
    half_width = calibration.half_width(test.terms.spread, np.float64(LEVEL)).numpy()
    errors = test.truth - forecast

    final = test
    if not plan.paper:
        # Every choice is made by now, so the test errors may widen the sample behind the intervals.
        both = (
            np.concatenate([trainer.truth - validated, errors]),
            np.concatenate([terms.spread, test.terms.spread]),
        )
        final = trainer.stage("final")
        model = Forecaster(
            plan.series.layout, timeline.ids, final.design, refitted("final"), shares, calibrate(*both)
        )

    result = {
        "forecaster": name,
        "shares": dict(zip(("networks", "adapting", "seasonal_naive", "persistence"), shares, strict=True)),
        "networks": len(model.members),
        "validation": scores(trainer.truth, validated),
        "test": scores(test.truth, forecast),
        "baselines": {
            baseline: {"validation": trainer.baselines[baseline], "test": scores(test.truth, simple)}
            for baseline, simple in test.baselines.items()
        },
        "coverage": {
            "level": LEVEL,
            "test": float(np.mean((np.abs(errors) <= half_width)[np.isfinite(errors)])),
        },
        "rows": _rows(trainer, test, final),
        "spikes": int(test.spikes.sum()),
        "importance": permutation_importance(scored, test, order.seed),
    }
    charts = {
        "forecasts": sample_forecasts(test, forecast, half_width),
        "error_by_step": error_by_step(test, forecast),
    }
    artifact = pack(charts, {"model": np.frombuffer(model.to_bytes(), np.uint8)})
    return Outcome(task_id, seconds=time.perf_counter() - began, details=result, artifact=artifact)


def _rows(trainer: Trainer, test: FittedStage, final: FittedStage) -> dict[str, Any]:
    """Which rows did what. The test score belongs to the model that `tested_model` fitted."""
    describe = trainer.timeline.describe
    return {
        "validation": [describe(*fold) for fold in trainer.plan.folds],
        "test": describe(*trainer.timeline.test),
        "tested_model": describe(None, test.fitted_until),
        "delivered_model": describe(None, final.fitted_until),
    }

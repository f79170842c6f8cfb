"""The end of a search: choose the blend, score it once on the test rows, and make the model."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..archive import pack, unpack
from ..engine.members import Member
from ..metrics import scores
from ..work import Outcome
from .blend import choose_blend
from .findings import error_by_step, permutation_importance, sample_forecasts
from .stages import FittedStage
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
    if plan.paper:
        test = final = trainer.folds[-1].on_test_rows()
        outputs, members, lost = stored[0][1]["outputs"], dict.fromkeys(("test", "final"), validated[:1]), 0
    else:
        test, final = trainer.stage("test"), trainer.stage("final")
        kept, members, lost = _match_refits(validated, refitted)
        outputs = np.mean([stored[place][1]["outputs"] for place in kept], axis=0) if kept else None
        readings = trainer.timeline.describe(plan.folds[0].fit_until, plan.folds[-1].score_until)["readings"]
        name, blend = choose_blend(
            terms, outputs, trainer.inlier_truth, blend, readings / (1 + plan.horizon / 2)
        )
        members = members if blend.networks else {rows: [] for rows in members}
    validation = terms.forecast(0.0 if outputs is None else outputs, blend)

    scored = model = test.model(members["test"], blend, trainer.truth - validation, terms.spread)
    test_outputs = trainer.outputs(test, scored.members).mean(axis=0) if scored.members else 0.0
    forecast = test.terms.forecast(test_outputs, blend)
    half_width = scored.calibration.half_width(test.terms.spread, np.float64(LEVEL)).numpy()
    errors = test.truth - forecast
    if not plan.paper:
        # Every choice is made by now, so the test errors may widen the sample behind the intervals.
        all_errors = np.concatenate([trainer.truth - validation, errors])
        model = final.model(
            members["final"], blend, all_errors, np.concatenate([terms.spread, test.terms.spread])
        )

    result = {
        "forecaster": name,
        "shares": blend._asdict(),
        "lost_refits": lost,
        "networks": len(model.members),
        "validation": scores(trainer.truth, validation),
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
        "importance": permutation_importance(scored, test, seed),
    }
    charts = {
        "forecasts": sample_forecasts(test, forecast, half_width),
        "error_by_step": error_by_step(test, forecast),
    }
    artifact = pack(charts, {"model": np.frombuffer(model.to_bytes(), np.uint8)})
    return Outcome(task_id, seconds=time.perf_counter() - began, details=result, artifact=artifact)


def _match_refits(
    finalists: Sequence[Member], refitted: dict[str, list[bytes]]
) -> tuple[list[int], dict[str, list[Member]], int]:
    """The finalists that have every refit, those refits by their rows, and how many refits are missing.

    The others are left out of both models, so that the blend and the test score are the delivered model's.
    """
    found: dict[str, dict[int, Member]] = {"test": {}, "final": {}}
    for rows, own in found.items():
        for about, arrays in map(unpack, refitted.get(rows, [])):
            refit = Member.restore(about, arrays["weights"])
            for place, finalist in enumerate(finalists):
                if place not in own and (finalist.network, finalist.settings) == (
                    refit.network,
                    refit.settings,
                ):
                    own[place] = refit
                    break
    kept = sorted(found["test"].keys() & found["final"].keys())
    members = {rows: [refit for place, refit in own.items() if place in kept] for rows, own in found.items()}
    return kept, members, sum(len(finalists) - len(own) for own in found.values())


def _rows(trainer: Trainer, test: FittedStage, final: FittedStage) -> dict[str, Any]:
    """Which rows did what. The test score belongs to the model that `tested_model` fitted."""
    describe = trainer.timeline.describe
    return {
        "validation": [describe(*fold) for fold in trainer.plan.folds],
        "test": describe(*trainer.timeline.test),
        "tested_model": describe(None, test.fitted_until),
        "delivered_model": describe(None, final.fitted_until),
    }

"""Trains a delivered model again on other rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..archive import unpack
from ..engine.members import Member
from ..work import Task
from .delivery import matching
from .model import Forecaster
from .plan import Plan
from .trainer import Trainer


def refit(model: Forecaster, plan: Plan, finalists: Sequence[Task], widest: int) -> Forecaster:
    """With new scales, ridge and networks. The blend and the distribution are free of units, and stay.

    `finalists` are tasks to refit on all rows, among them those of the model's networks. Raises
    `FloatingPointError` unless every part trains.
    """
    # The blend and the distribution were chosen for these inputs.
    trainer = Trainer(
        replace(plan, seasonality=model.design.seasonality, history=model.design.history), widest
    )
    untrained = [model.design.member(task.config, np.random.default_rng(0)) for task in finalists]
    members = []
    for place in matching(untrained, model.members):
        (outcome,) = trainer.refit([finalists[place]])
        if not outcome.artifact:
            raise FloatingPointError(f"the network of {outcome.id} diverged")
        about, arrays = unpack(outcome.artifact)
        members.append(Member.restore(about, arrays["weights"]))
    final = trainer.stage("final")
    if any(np.isnan(array).any() for name, array in final.design.arrays.items() if name != "scales"):
        raise FloatingPointError("the ridge could not be fitted")
    return final.model(members, model.blend, model.distribution)

"""Trains a search's candidates in a worker, and keeps what all of them share."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..archive import pack, unpack
from ..engine.loop import Stack
from ..engine.members import Member
from ..metrics import scores
from ..work import Outcome, Task
from .blend import Terms
from .calibration import HeldOut, calibrate
from .distribution import Distribution
from .plan import MAX_TEST, MAX_VALIDATION, Plan
from .stages import FittedStage, joined
from .timeline import Timeline

# The most epochs whose training loss is journalled.
CURVE_POINTS = 30
# Stacks grow by this many members, since each size is compiled.
STACK_STEP = 10


class Trainer:
    def __init__(self, plan: Plan, widest: int) -> None:
        self.plan, self._widest = plan, widest
        self.timeline = Timeline(plan.series, plan.horizon)
        self.stage = cache(self._fit)
        self._setup_seconds = 0.0
        # The lowest loss that this worker has seen, and that candidate's distribution.
        self._calibrated: tuple[float, Distribution] | None = None
        # Each width is compiled: seven of them for the paper's long training, two for each other kind.
        self._width_step = 16 * -(-widest // (16 * (7 if plan.paper else 2)))

    @cached_property
    def folds(self) -> list[FittedStage]:
        limit = self.plan.max_windows(MAX_VALIDATION) // len(self.plan.folds)
        return [FittedStage.fit(self.plan, self.timeline, stage, limit) for stage in self.plan.folds]

    @cached_property
    def truth(self) -> np.ndarray:
        return np.concatenate([fold.truth for fold in self.folds])

    @cached_property
    def inlier_truth(self) -> np.ndarray:
        """Without spikes. Choices rest on this, since one spike would outweigh any real difference."""
        spikes = np.concatenate([self.timeline.ahead(fold.spikes, fold.origins) for fold in self.folds])
        inliers = np.where(spikes == 1, np.nan, self.truth)
        return inliers if np.isfinite(inliers).any() else self.truth

    @cached_property
    def weights(self) -> np.ndarray:
        """Choices multiply errors by these, or the largest series would make them all."""
        return self.plan.series.weights(np.concatenate([fold.origins for fold in self.folds]))

    @cached_property
    def terms(self) -> Terms:
        return joined(fold.terms for fold in self.folds)

    @cached_property
    def baselines(self) -> dict[str, Any]:
        """Their scores on the validation rows."""
        return {
            name: scores(self.truth, np.concatenate([fold.baselines[name] for fold in self.folds]))
            for name in self.folds[0].baselines
        }

    def held_out(self, forecast: np.ndarray) -> HeldOut:
        """Of a forecast from every fold's origins."""
        parts = np.split(forecast, np.cumsum([len(fold.origins) for fold in self.folds[:-1]], dtype=int))
        return joined(fold.held_out(part) for fold, part in zip(self.folds, parts, strict=True))

    def validate(self, tasks: Sequence[Task]) -> list[Outcome]:
        if not self._setup_seconds:
            began = time.perf_counter()
            _ = self.baselines, [fold.windows for fold in self.folds]
            self._setup_seconds = time.perf_counter() - began
        began = time.perf_counter()
        parents = [unpack(task.payload.parent) if task.payload.parent else None for task in tasks]
        done = [parent[0]["epochs"] if parent else 0 for parent in parents]
        trained, outputs, curves = [], [], []
        for index, fold in enumerate(self.folds):
            starts = [p and Member.restore(p[0]["members"][index], p[1][f"state{index}"]) for p in parents]
            members, curves = self._train(fold, tasks, starts, done)
            trained.append(members)
            outputs.append(self.outputs(fold, members))
        seconds = (time.perf_counter() - began) / len(tasks)
        together = np.concatenate(outputs, axis=1)
        return [
            self._outcome(
                task, [fold[place] for fold in trained], together[place], curves[place], done[place], seconds
            )
            for place, task in enumerate(tasks)
        ]

    def refit(self, tasks: Sequence[Task]) -> list[Outcome]:
        stage = self.stage(tasks[0].payload.rows)
        began = time.perf_counter()
        members, _ = self._train(stage, tasks, [None] * len(tasks), [0] * len(tasks))
        seconds = (time.perf_counter() - began) / len(tasks)
        return [
            Outcome(task.id, seconds=seconds, artifact=pack(member.describe(), {"weights": member.weights}))
            if np.isfinite(member.weights).all()
            else Outcome(task.id, seconds=seconds)
            for task, member in zip(tasks, members, strict=True)
        ]

    def outputs(self, stage: FittedStage, members: Sequence[Member]) -> np.ndarray:
        """[member, origin, step] on the rows that score a stage."""
        outputs = np.empty((len(members), len(stage.origins), self.plan.horizon), np.float32)
        # Forecasting is too quick to repay a program for each width.
        for places, stack in self._stacks(stage, members, widest=True):
            outputs[places] = stack.forecast(*stage.windows)
        return outputs

    def _fit(self, rows: str) -> FittedStage:
        """For "test", on the rows before the test rows; for "final", on all."""
        return FittedStage.fit(
            self.plan, self.timeline, getattr(self.timeline, rows), self.plan.max_windows(MAX_TEST)
        )

    def _train(
        self, stage: FittedStage, tasks: Sequence[Task], starts: Sequence[Member | None], done: Sequence[int]
    ) -> tuple[list[Member], list[np.ndarray]]:
        """The members, and the training loss of each in every new epoch."""
        design = stage.design
        members = [
            start or design.member(task.config, np.random.default_rng(task.payload.seed))
            for task, start in zip(tasks, starts, strict=True)
        ]
        epochs = [range(before, task.payload.epochs) for task, before in zip(tasks, done, strict=True)]
        curves = [np.zeros(0)] * len(tasks)
        for places, stack in self._stacks(stage, members, widest=len(members) > 1):
            batches = [
                design.batches(stage.training_set, tasks[p].config, tasks[p].payload.seed, epochs[p])
                for p in places
            ]
            losses = stack.train(stage.training_set.data, batches)
            for place, member, own in zip(places, stack.members(), losses, strict=True):
                members[place], curves[place] = member, own.reshape(len(epochs[place]), -1).mean(axis=1)
        return members, curves

    def _stacks(
        self, stage: FittedStage, members: Sequence[Member], widest: bool
    ) -> Iterator[tuple[list[int], Stack]]:
        """The members that one program can hold, together, with their places in `members`."""
        groups = defaultdict(list)
        for place, member in enumerate(members):
            groups[member.network.kind, member.settings.optimizer].append(place)
        for places in groups.values():
            group = [members[place] for place in places]
            network = replace(group[0].network, units=(self._widest,)) if widest else group[0].network
            envelope = stage.design.envelope(network.widened(self._width_step, self._widest))
            size = len(group) if len(group) == 1 else -(-len(group) // STACK_STEP) * STACK_STEP
            yield places, Stack(group, envelope, stage.design.framing, size)

    def _outcome(
        self,
        task: Task,
        members: list[Member],
        outputs: np.ndarray,
        curve: np.ndarray,
        done: int,
        seconds: float,
    ) -> Outcome:
        blend, epochs, member = self.folds[-1].design.default_blend, task.payload.epochs, members[-1]
        forecast = self.terms.forecast(outputs, blend)
        if not (np.isfinite(forecast).all() and np.isfinite(curve).all()):
            return Outcome(task.id, seconds=seconds)
        loss = float(np.nanmean((self.weights * (self.inlier_truth - forecast)) ** 2))
        shown = np.unique(np.linspace(0, len(curve) - 1, CURVE_POINTS).round().astype(int))
        details = {
            "seed": task.payload.seed,
            "training_loss": [[done + 1 + index, float(f"{curve[index]:.4g}")] for index in shown.tolist()],
        }
        if not self.plan.paper:
            # A count of arithmetic rather than a time, so that a search repeats.
            window = (member.settings.window or member.network.steps) / member.network.steps
            details["cost"] = (epochs - done) * (0.5 + window) * (1 + member.network.units[0] / 32)
        held = self.held_out(forecast)
        # Only the best candidate's model is ever served, so the others borrow its calibration.
        if self._calibrated is None or loss <= self._calibrated[0]:
            self._calibrated = loss, calibrate(held, evidence=0)
        model = self.folds[-1].model([member], blend, self._calibrated[1])
        header = {
            "epochs": epochs,
            "members": [member.describe() for member in members],
            "validation": scores(self.truth, held.forecast),
            "baselines": self.baselines,
            "setup_seconds": self._setup_seconds,
        }
        arrays = {f"state{index}": member.state for index, member in enumerate(members)}
        arrays |= {"outputs": outputs, "model": np.frombuffer(model.to_bytes(), np.uint8)}
        return Outcome(task.id, loss, None, seconds, details, pack(header, arrays))

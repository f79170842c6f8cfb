"""Workloads that run a user's own function, or fit a user's own Keras model."""

import copy
import importlib
import io
import os
import random
import sys
import tempfile
import time
import zipfile
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..work import Outcome, Task, Workload


@dataclass
class OwnCode(Workload):
    """`code` is a zip of the user's files, and each reference is "module:name"."""

    code: bytes
    metric: str
    maximise: bool
    seed: int

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        return [self._run(task) for task in tasks]

    @abstractmethod
    def evaluate(self, task: Task) -> tuple[Any, Outcome]:
        """A number or a dict of numbers, and whatever else the outcome holds."""

    def load(self, reference: str) -> Callable[..., Any]:
        os.chdir(self._folder)
        module, _, name = reference.partition(":")
        return getattr(importlib.import_module(module), name)

    @cached_property
    def _folder(self) -> str:
        # Inside the actor's own folder, which belongs to the Ray session.
        folder = tempfile.mkdtemp(prefix="code-", dir=Path.cwd())
        zipfile.ZipFile(io.BytesIO(self.code)).extractall(folder)
        sys.path.insert(0, folder)
        return folder

    def _run(self, task: Task) -> Outcome:
        began = time.perf_counter()
        # Every candidate meets the same random numbers, so their differences are the configs'.
        random.seed(self.seed)
        np.random.seed(self.seed)  # noqa: NPY002
        try:
            result, outcome = self.evaluate(task)
        except FileNotFoundError as error:
            error.add_note("Files that the code reads must travel with the run; name them with --include.")
            raise
        reported = result if isinstance(result, Mapping) else {self.metric: result}
        if self.metric not in reported:
            raise KeyError(f"the result has no {self.metric!r}; set --metric to one of {list(reported)}")
        if reported[self.metric] is None:
            raise TypeError("the function returned None; return a number, or a dict of numbers")
        score = float(reported[self.metric])
        metrics = {str(key): float(value) for key, value in reported.items() if isinstance(value, Real)}
        return replace(
            outcome,
            loss=-score if self.maximise else score,
            seconds=time.perf_counter() - began,
            details={**outcome.details, "metrics": {**metrics, self.metric: score}},
        )


@dataclass
class OwnFunction(OwnCode):
    uses_tensorflow = False

    function: str

    def evaluate(self, task: Task) -> tuple[Any, Outcome]:
        return self.load(self.function)(copy.deepcopy(task.config)), Outcome(task.id)


@dataclass(frozen=True)
class Leg:
    """The epochs that a Keras candidate trains, and the `.keras` file that it starts from."""

    first_epoch: int
    last_epoch: int
    parent: bytes | None


@dataclass
class OwnKerasModel(OwnCode):
    builder: str
    dataset: str

    def evaluate(self, task: Task) -> tuple[Any, Outcome]:
        import keras

        leg: Leg = task.payload
        training, validation = self._data
        keras.backend.clear_session()
        keras.utils.set_random_seed(self.seed)
        model = self.load(self.builder)(copy.deepcopy(task.config))
        if not getattr(model, "compiled", False):
            raise TypeError("the builder must return a compiled Keras model")
        arrays = isinstance(training, tuple | list)
        batches = {"batch_size": task.config.get("batch_size")} if arrays else {}
        training, validation = (training, validation) if arrays else ((training,), (validation,))
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / "model.keras"
            if leg.parent:
                # Into the builder's model, so that custom layers need not be registered.
                file.write_bytes(leg.parent)
                if not model.built:
                    model.evaluate(*validation, steps=1, verbose=0)
                model.optimizer.build(model.trainable_variables)
                model.load_weights(file)
            model.fit(*training, initial_epoch=leg.first_epoch, epochs=leg.last_epoch, verbose=0, **batches)
            model.save(file)
            # The searcher weighs candidates by this in place of their seconds, so that a seed repeats a run.
            cost = (leg.last_epoch - leg.first_epoch) * max(1, model.count_params())
            outcome = Outcome(task.id, details={"cost": cost}, artifact=file.read_bytes())
        return model.evaluate(*validation, verbose=0, return_dict=True, **batches), outcome

    @cached_property
    def _data(self) -> tuple[Any, Any]:
        training, validation = self.load(self.dataset)()
        return training, validation

"""Workloads that run a user's own function, or fit a user's own Keras model."""

import asyncio
import copy
import inspect
import os
import pickle
import random
import tempfile
import zipfile
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from ..bundles import bundle
from ..work import Outcome, Task, Workload
from .rounds import CHECKPOINT, FILES, Aim, BadReport, Leg, Rounds
from .session import Session
from .workplace import Workplace

# An artifact passes through the memory of the worker and the driver.
MAX_ARTIFACT_BYTES = 2**30
INCLUDE_HINT = "Files that the code reads must travel with the run; name them with --include."
# A shorter value is no secret, and would be found inside ordinary words.
_MIN_SECRET_LENGTH = 6


@dataclass
class Trial:
    """One candidate at work."""

    id: str
    config: dict[str, Any]
    leg: Leg
    rounds: Rounds
    seed: int
    # Removed afterwards. What is saved in `folder`, which lies inside it, is kept.
    scratch: Path
    folder: Path
    checkpoint: Path | None = None
    artifact: bytes | None = None
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class OwnCode(Workload):
    """`code` is a zip of the user's files, and `objects` a pickled dict of what each label stands for."""

    code: bytes
    aim: Aim
    # None where each config has its own.
    seed: int | None
    objects: bytes = field(default=b"", kw_only=True, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, kw_only=True, repr=False)

    def run(self, tasks: Sequence[Task]) -> list[Outcome]:
        return [self._run(task) for task in tasks]

    @abstractmethod
    def evaluate(self, trial: Trial) -> None:
        """Train, and report to the trial's rounds."""

    @property
    def references(self) -> Sequence[str]:
        """What `load` will be asked for."""
        return ()

    @cached_property
    def workplace(self) -> Workplace:
        workplace = Workplace(self.code, self.variables)
        if self.references:
            places = (reference.rpartition(":")[0] for reference in self.references)
            workplace.put_on_path(but={Path(place).stem for place in places if place.endswith(".py")})
        return workplace

    def load(self, reference: str) -> Callable[..., Any]:
        """From a label, "file.py:name" or "module:name"."""
        if reference in self._objects:
            return self._objects[reference]
        place, _, name = reference.rpartition(":")
        return getattr(self.workplace.module(place), name)

    def without_secrets(self, text: str) -> str:
        for name, value in self.variables.items():
            text = text.replace(value, f"${name}") if len(value) >= _MIN_SECRET_LENGTH else text
        return text

    @cached_property
    def _objects(self) -> dict[str, Any]:
        objects = pickle.loads(self.objects) if self.objects else {}
        # `tune.with_parameters` holds its data until a Ray starts, and this one started without it.
        for function in filter(inspect.isfunction, objects.values()):
            if "parameter_registry" in function.__code__.co_freevars:
                inspect.getclosurevars(function).nonlocals["parameter_registry"].flush()
        return objects

    def _with_objects(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._with_objects(key): self._with_objects(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._with_objects, value))
        # A copy, since one candidate may fit an estimator that the next is also given.
        return copy.deepcopy(self._objects.get(value, value)) if isinstance(value, str) else value

    def _run(self, task: Task) -> Outcome:
        leg, seed = task.payload or Leg(), task.config["seed"] if self.seed is None else self.seed
        os.chdir(self.workplace.folder)
        with tempfile.TemporaryDirectory(dir=self.workplace.root, ignore_cleanup_errors=True) as scratch:
            (folder := Path(scratch, FILES)).mkdir()
            os.environ.update(
                EVOTUNE_TRIAL_DIR=str(folder), EVOTUNE_CANDIDATE=task.id, EVOTUNE_SEED=str(seed)
            )
            try:
                # Loading comes first, or it would change the first candidate's seconds and random numbers.
                config, _ = self._with_objects(task.config), [*map(self.load, self.references)]
                random.seed(seed)
                np.random.seed(seed)  # noqa: NPY002
                trial = Trial(task.id, config, leg, Rounds(self.aim, leg), seed, Path(scratch), folder)
                try:
                    self.evaluate(trial)
                    outcome = trial.rounds.outcome(task.id)
                except BadReport as error:
                    print(error)
                    return Outcome(
                        task.id, error=self.without_secrets(str(error)), seconds=trial.rounds.seconds
                    )
            except FileNotFoundError as error:
                error.add_note(INCLUDE_HINT)
                raise
            except ModuleNotFoundError as error:
                error.add_note("Name a package with --packages, or a file of your own with --include.")
                raise
            wanted = not outcome.pruned and outcome.loss is not None and outcome.loss <= leg.keep_below
            artifact = (trial.artifact or _saved(trial)) if wanted else None
        details = {**outcome.details, **trial.details, **({"saved": True} if artifact else {})}
        return replace(outcome, details=details, artifact=artifact)


def _saved(trial: Trial) -> bytes | None:
    files = {
        f"{part}/{file.relative_to(folder).as_posix()}": file
        for part, folder in ((FILES, trial.folder), (CHECKPOINT, trial.checkpoint))
        if folder
        for file in folder.rglob("*")
        if file.is_file()
    }
    if (size := sum(file.stat().st_size for file in files.values())) > MAX_ARTIFACT_BYTES:
        print(
            f"evotune did not keep this candidate's files: {size / 2**30:.1f} GiB is over its limit of 1 GiB."
        )
        return None
    return bundle({name: file.read_bytes() for name, file in files.items()}) if files else None


@dataclass
class OwnFunction(OwnCode):
    uses_tensorflow = False

    function: str

    @property
    def references(self) -> Sequence[str]:
        return [self.function]

    def evaluate(self, trial: Trial) -> None:
        leg, rounds, parent = trial.leg, trial.rounds, trial.scratch / "parent" / CHECKPOINT
        if leg.parent:
            zipfile.ZipFile(BytesIO(leg.parent)).extractall(parent.parent)
        session, result = Session(rounds, parent if parent.is_dir() else None, leg.first_epoch), None
        with session.open(trial.id, trial.scratch, trial.folder):
            result = self.load(self.function)(trial.config)
            if inspect.iscoroutine(result):
                result = asyncio.run(result)
            if isinstance(result, Iterator):
                result = _follow(result, session, rounds)
        if session.continued and not rounds.count:
            # It had reached its own end, so it stands where its parent stood.
            rounds.note({name: np.nan if x is None else x for name, x in leg.parent_metrics.items()})
            rounds.checkpointed, trial.artifact = leg.first_epoch, leg.parent
        elif leg.last_epoch and not rounds.count:
            raise BadReport("--epochs counts the rounds that a function yields or reports, and it had none.")
        if result is not None:
            rounds.note(result)
        trial.checkpoint = session.checkpoint


def _follow(reports: Iterator[Any], session: Session, rounds: Rounds) -> Any:
    """Gives what a generator returns. One that is stopped runs its `finally` blocks."""

    def delegated() -> Generator[Any, None, Any]:
        return (yield from reports)  # pyright: ignore[reportReturnType]

    with closing(delegated()) as generator:
        while not rounds.enough:
            try:
                session.add(next(generator))
            except StopIteration as end:
                return end.value
    return None


@dataclass
class OwnKerasModel(OwnCode):
    builder: str
    dataset: str

    @property
    def references(self) -> Sequence[str]:
        return [self.builder, self.dataset]

    def evaluate(self, trial: Trial) -> None:
        import keras

        leg, file = trial.leg, trial.scratch / "model.keras"
        training, validation = self._data
        keras.backend.clear_session()
        keras.utils.set_random_seed(trial.seed)
        batch_size = trial.config.get("batch_size")
        model = self.load(self.builder)(trial.config)
        if not getattr(model, "compiled", False):
            raise BadReport("The builder must return a compiled Keras model.")
        arrays = isinstance(training, tuple | list)
        batches = {"batch_size": batch_size} if arrays else {}
        training, validation = (training, validation) if arrays else ((training,), (validation,))
        if leg.parent:
            # Into the builder's model, so that custom layers need not be registered.
            file.write_bytes(leg.parent)
            if not model.built:
                model.evaluate(*validation, steps=1, verbose=0)
            model.optimizer.build(model.trainable_variables)
            model.load_weights(file)
        model.fit(*training, initial_epoch=leg.first_epoch, epochs=leg.last_epoch, verbose=0, **batches)
        model.save(file)
        trial.artifact = file.read_bytes()
        # The searcher weighs candidates by this in place of their seconds, so that a seed repeats a run.
        trial.details["cost"] = ((leg.last_epoch or 0) - leg.first_epoch) * max(1, model.count_params())
        trial.rounds.note(model.evaluate(*validation, verbose=0, return_dict=True, **batches))

    @cached_property
    def _data(self) -> tuple[Any, Any]:
        training, validation = self.load(self.dataset)()
        return training, validation

"""The evolution core as a Ray Tune searcher."""

import copy
import json
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import Searcher

from .core import state
from .core.evolution import Evolution, SearchSettings
from .core.lineage import Result, Suggestion
from .core.screened import ScreenedEvolution
from .core.training import Training
from .domains import Encoder

logger = logging.getLogger(__name__)

STRATEGIES = {"screened": ScreenedEvolution, "textbook": Evolution}
STATE_VERSION = 1


class DifferentialEvolution(Searcher):
    """Differential evolution beside a small population of members that refine.

    Args:
        space: A Tune search space. Leave it out to use the Tuner's `param_space`.
        metric: The result to optimise. Leave it out to use the `TuneConfig`'s.
        mode: "min" or "max". Leave it out to use the `TuneConfig`'s.
        seed: Makes a search on one worker repeatable.
        points_to_evaluate: Configs to try first. A number outside the space moves to the nearest inside.
            A missing one takes the middle of its range, and a missing or unknown option the first.
        strategy: "screened" trains only the offspring that a surrogate favours; "textbook" is rand/1/bin.
        population: Members of the DE population, or 0 for none.
        nadam: Members of the Nadam population, or 0 for none.
        steps: DE trials a member in each generation.
        training: Set it if the trainable can continue an earlier trial. Each config then has "epochs",
            the total to reach, and "parent", the trial to continue or None.

    >>> from ray import tune
    >>> searcher = DifferentialEvolution({"x": tune.uniform(0, 1)}, metric="loss", mode="min")
    >>> searcher.on_trial_complete("first", {"loss": searcher.suggest("first")["x"] ** 2})
    """

    def __init__(
        self,
        space: dict[str, Any] | None = None,
        *,
        metric: str | None = None,
        mode: str | None = None,
        seed: int | None = None,
        points_to_evaluate: Sequence[dict[str, Any]] | None = None,
        strategy: Literal["screened", "textbook"] = "screened",
        population: int = 15,
        nadam: int = 5,
        steps: int = 1,
        training: Training | None = None,
    ) -> None:
        _check_objective(metric, mode)
        if strategy not in STRATEGIES:
            raise ValueError(f'strategy must be "screened" or "textbook", not {strategy!r}.')
        if strategy == "textbook" and training and len(training.rungs) > 1:
            raise ValueError('The textbook form trains all alike. Drop first_epochs, or use "screened".')
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise ValueError(f"seed must be a whole number from 0, or None, not {seed!r}.")
        self._points = list(points_to_evaluate or [])
        if not all(isinstance(point, dict) for point in self._points):
            raise ValueError("points_to_evaluate must be a list of configs, each a dict.")
        super().__init__(metric=metric, mode=mode)
        self._strategy = strategy
        self._settings = SearchSettings(population, nadam, steps, training)
        self._seed = int(np.random.default_rng().integers(2**53) if seed is None else seed)
        self._bound: tuple[Encoder, Evolution] | None = None
        # What arrived before the space, the metric or the mode did.
        self._early_points: list[tuple[Any, ...]] = []
        self._early_state: dict[str, Any] | None = None
        # What running trials have reported, by iteration.
        self._curves: dict[str, dict[int, float]] = {}
        if space is not None:
            self._bind(Encoder(space))

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict, **spec: Any) -> bool:
        _check_objective(metric, mode)
        self._metric, self._mode = self._metric or metric, self._mode or mode
        encoder = Encoder(config)
        if self._bound is None:
            self._bind(encoder)
        return not encoder.parameters or encoder.signature == self._encoder.signature

    def suggest(self, trial_id: str) -> Any:
        """A config; None to wait for a running trial; or FINISHED once the space has run out."""
        evolution = self._ready()
        trial = evolution.ask(trial_id)
        if trial is None:
            return None if evolution.pending and evolution.training else Searcher.FINISHED
        config = self._encoder.config(trial.values)
        if evolution.training:
            config |= {"epochs": trial.epochs, "parent": trial.parent}
        return config

    def on_trial_result(self, trial_id: str, result: dict) -> None:
        if not self._settings.training and "training_iteration" in result and self._key in result:
            curve = self._curves.setdefault(trial_id, {})
            curve[result["training_iteration"]] = self._loss(result[self._key])

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        evolution, reported = self._ready(), self._curves.pop(trial_id, {})
        # After a crash, Tune may restore trials that are newer than the searcher's saved state.
        if trial := evolution.pending.get(trial_id):
            evolution.tell(trial_id, self._result(trial, None if error else result, reported))

    def add_evaluated_point(
        self,
        parameters: dict,
        value: float | None,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Learn from a config that was evaluated elsewhere, and never suggest it.

        One that lacks a key or lies outside the space is left out with a warning: its result is not
        that of any config inside.
        """
        self._early_points.append((parameters, None if error else value, pruned, intermediate_values or []))
        if self._bound and self._mode:
            self._ready()

    def origin(self, trial_id: str) -> dict[str, Any]:
        """Where a running trial came from. `replay` needs it back."""
        return self._ready().pending[trial_id].as_json()

    def replay(self, trial_id: str, config: dict, origin: dict[str, Any], result: dict | None) -> None:
        """Take in a trial that an earlier attempt finished, or with no result, one that failed."""
        evolution = self._ready()
        trial = Suggestion.from_json(origin)
        if len(trial.values) != len(evolution.space):
            raise ValueError(f"{config} comes from another search space. Use add_evaluated_point for it.")
        evolution.replay(trial_id, trial, self._result(trial, result, {}))

    def continuable(self) -> set[str]:
        """The trials that may yet be named as a parent. The weights of all others can go."""
        return self._ready().continuable()

    @property
    def exchanges(self) -> list[dict[str, Any]]:
        return [self._signed(record) for record in self._bound[1].progress.exchanges] if self._bound else []

    def exchange(self, every: int) -> dict[str, Any] | None:
        """Swap elites if `every` more generations have finished. `EliteExchange` calls this."""
        if not (self._bound and self._settings.population and self._settings.nadam):
            return None
        evolution = self._bound[1]
        made = evolution.progress.exchanges
        generation = evolution.progress.finished // self._settings.generation_size
        if generation // every <= (made[-1]["generation"] // every if made else 0):
            return None
        return self._signed(evolution.exchange())

    def replay_exchange(self, record: dict[str, Any]) -> None:
        self._ready().apply_exchange(self._signed(record))

    def get_state(self) -> dict[str, Any]:
        evolution = self._ready()
        return {
            "version": STATE_VERSION,
            "metric": self._metric,
            "mode": self._mode,
            "strategy": self._strategy,
            "settings": asdict(self._settings),
            "space": self._encoder.signature,
            "curves": {id: list(curve.items()) for id, curve in self._curves.items()},
            "evolution": state.dump(evolution),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if state.get("version") != STATE_VERSION:
            raise ValueError("This is not a searcher state that this version of evotune can read.")
        if self._bound:
            self._load(self._encoder, state)
        else:
            self._early_state = state

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_text(json.dumps(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        """Go on from a saved search, with its settings and random state. The space must be the same."""
        self.set_state(json.loads(Path(checkpoint_path).read_text()))

    @property
    def _encoder(self) -> Encoder:
        if self._bound is None:
            raise ValueError("There is no search space. Pass space=... or give the Tuner a param_space.")
        return self._bound[0]

    @property
    def _key(self) -> str:
        return self._metric or DEFAULT_METRIC

    def _bind(self, encoder: Encoder) -> None:
        if self._settings.training and (taken := {"epochs", "parent"} & encoder.template.keys()):
            raise ValueError(f"With training, the searcher sets {min(taken)!r}. Take it out of the space.")
        if self._early_state:
            self._load(encoder, self._early_state)
            return
        evolution = STRATEGIES[self._strategy](encoder.space, self._settings, self._seed)
        for point in self._points:
            values, misfits = encoder.values(point)
            if misfits:
                nearest = encoder.config(values)
                logger.warning("%s lacks %s or leaves the space; trying %s.", point, misfits, nearest)
            evolution.queue.append(values)
        self._bound = encoder, evolution

    def _load(self, encoder: Encoder, saved: dict[str, Any]) -> None:
        if saved["space"] != encoder.signature:
            raise ValueError("The saved search has another space. Give that one, or use add_evaluated_point.")
        self._metric, self._mode, self._strategy = saved["metric"], saved["mode"], saved["strategy"]
        training = saved["settings"]["training"]
        self._settings = SearchSettings(**saved["settings"] | {"training": training and Training(**training)})
        self._curves = {id: dict(curve) for id, curve in saved["curves"].items()}
        evolution = STRATEGIES[self._strategy](encoder.space, self._settings, self._seed)
        state.load(evolution, saved["evolution"])
        self._bound, self._early_state = (encoder, evolution), None

    def _ready(self) -> Evolution:
        """The core, once it has taken in the evaluated points that were waiting for it."""
        encoder = self._encoder
        assert self._bound
        if not self._mode:
            raise ValueError('There is no objective. Give the searcher metric=... and mode="min" or "max".')
        points, self._early_points = self._early_points, []
        for parameters, value, pruned, earlier in points:
            values, misfits = encoder.values(parameters)
            if misfits:
                logger.warning("Leaving out %s, which lacks %s or leaves the space.", parameters, misfits)
                continue
            curve = {i: self._loss(item) for i, item in enumerate(earlier, 1)}
            stopped = len(curve) if pruned and curve else None
            loss = curve[stopped] if stopped and value is None else self._loss(value)
            self._bound[1].add(values, Result(loss, curve=curve, stopped=stopped))
        return self._bound[1]

    def _loss(self, value: Any) -> float:
        if value is None or not math.isfinite(value):
            return math.inf
        return -float(value) if self._mode == "max" else float(value)

    def _result(self, trial: Suggestion, result: dict | None, reported: dict[int, float]) -> Result:
        if not result:
            return Result(math.inf)
        loss, training = self._loss(result.get(self._key)), self._settings.training
        # The clock counts only where epochs are rationed, so that other searches repeat exactly.
        keys = ("cost", "seconds", "time_total_s") if training and len(training.rungs) > 1 else ("cost",)
        cost = next((result[key] for key in keys if key != self._key and result.get(key) is not None), None)
        cost = float(cost) if isinstance(cost, int | float | np.number) and 0 < cost < math.inf else None
        if trial.epochs:
            curve = [] if result.get("curve") is None else list(result["curve"])
            epochs = range(trial.epochs, 0, -1)
            return Result(loss, cost, dict(zip(epochs, map(self._loss, reversed(curve)), strict=False)))
        # Tune shows a searcher every result but the one on which a trial is stopped.
        iteration = result.get("training_iteration")
        return Result(loss, cost, reported, None if iteration in reported else iteration)

    def _signed(self, record: dict[str, Any]) -> dict[str, Any]:
        """An exchange record with the core's losses turned into the metric, or back."""
        record = copy.deepcopy(record)
        moves = [move for move in (record["to_de"], record["to_nadam"]) if move]
        for entry in moves + [move["replaced"] for move in moves]:
            if self._mode == "max" and entry and entry["loss"] is not None:
                entry["loss"] = -entry["loss"]
        return record


def _check_objective(metric: Any, mode: Any) -> None:
    if not isinstance(metric, str | None):
        raise ValueError(f"Only one metric can be searched, not {metric!r}. Combine them in the trainable.")
    if mode not in (None, "min", "max"):
        raise ValueError(f'mode must be "min" or "max", not {mode!r}.')

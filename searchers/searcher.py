"""The evolution core as a Ray Tune searcher."""

import copy
import json
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ray.tune.result import DEFAULT_METRIC
from ray.tune.search import Searcher

from . import results
from .core import state
from .core.evolution import Evolution, SearchSettings
from .core.goal import Finished, Goal, Winner, measure
from .core.lineage import COMPLETE, Result, Suggestion
from .core.refining import RefiningEvolution
from .core.repeats import trial_seed
from .core.space import Values
from .core.training import Training
from .domains import PLACEHOLDER_REMEDY, Encoder

logger = logging.getLogger(__name__)

STRATEGIES: dict[str, type[Evolution]] = {"screened": RefiningEvolution, "textbook": Evolution}
STATE_VERSION = 2
# Tune passes a `num_samples` of -1 on as the largest integer.
UNLIMITED = 10**9


class DifferentialEvolution(Searcher):
    """Differential evolution beside a small population of members that refine.

    Args:
        space: A Tune search space. Leave it out to use the Tuner's `param_space`.
        metric: The result to optimise, or a list of up to four. Leave it out to use the `TuneConfig`'s.
        mode: "min" or "max", or a list with one for each metric. Leave it out to use the `TuneConfig`'s.
        constraints: Bounds on any results, such as `{"megabytes": {"high": 50}}`.
        repeats: For a noisy objective, how often each leader is run again. Each config then has a "seed".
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
        metric: str | Sequence[str] | None = None,
        mode: str | Sequence[str] | None = None,
        constraints: Mapping[str, Mapping[str, float | None]] | None = None,
        repeats: int = 0,
        seed: int | None = None,
        points_to_evaluate: Sequence[dict[str, Any]] | None = None,
        strategy: Literal["screened", "textbook"] = "screened",
        population: int = 15,
        nadam: int = 5,
        steps: int = 1,
        training: Training | None = None,
    ) -> None:
        if strategy not in STRATEGIES:
            raise ValueError(f'strategy must be "screened" or "textbook", not {strategy!r}.')
        if strategy == "textbook" and training and len(training.rungs) > 1:
            raise ValueError('The textbook form trains all alike. Drop first_epochs, or use "screened".')
        if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
            raise ValueError(f"seed must be a whole number from 0, or None, not {seed!r}.")
        self._points = list(points_to_evaluate or [])
        if not all(isinstance(point, dict) for point in self._points):
            raise ValueError("points_to_evaluate must be a list of configs, each a dict.")
        super().__init__()
        self._set_goal(metric, mode, constraints)
        self._strategy = strategy
        self._settings = SearchSettings(population, nadam, steps, training, repeats)
        self._seed = int(np.random.default_rng().integers(2**53) if seed is None else seed)
        self._given: Encoder | None = None
        self._evolution: Evolution | None = None
        # What arrived before the space, the metric or the mode did.
        self._early_points: list[tuple[Any, ...]] = []
        self._early_state: dict[str, Any] | None = None
        self._queue: list[Values] = []
        self._remaining: int | None = None
        # What running trials have reported, by iteration.
        self._curves: dict[str, dict[int, list[float]]] = {}
        # By id, each finished trial's origin and the part of its result that decides the winners.
        self._finished: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
        if space is not None:
            self._bind(Encoder(space))

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict, **spec: Any) -> bool:
        self._set_goal(self._metric or metric, self._mode or mode, self._constraints)
        encoder = Encoder(config)
        if self._given is None:
            self._bind(encoder)
        elif encoder.hidden and not self._given.hidden:
            raise ValueError(f"Cannot search {encoder.hidden[0]!r} twice. {PLACEHOLDER_REMEDY}")
        if 0 < (spec.get("num_samples") or 0) < UNLIMITED:
            self.set_remaining(spec["num_samples"])
        return not encoder.parameters or encoder.signature == self._encoder.signature

    def set_remaining(self, trials: int | None) -> None:
        """Say how many more trials will be asked for, or None if that is unknown.

        The repeats then come last. It counts down by itself, and a Tuner sets it from `num_samples`.
        """
        if trials is not None and not (isinstance(trials, int | np.integer) and trials >= 0):
            raise ValueError(f"The remaining trials must be a whole number from 0, or None, not {trials!r}.")
        self._remaining = None if trials is None else int(trials)
        if self._evolution:
            self._evolution.progress.remaining = self._remaining

    def suggest(self, trial_id: str) -> Any:
        """A config; None to wait for a running trial; or FINISHED once the space has run out."""
        evolution = self._ready()
        trial = evolution.ask(trial_id)
        if trial is None:
            more_to_come = evolution.pending and (evolution.training or self._settings.repeats)
            return None if more_to_come else Searcher.FINISHED
        config = self._encoder.config(trial.values)
        if evolution.training:
            config |= {"epochs": trial.epochs, "parent": trial.parent}
        if self._settings.repeats:
            config["seed"] = trial_seed(evolution.progress.seed, trial)
        return config

    def on_trial_result(self, trial_id: str, result: dict) -> None:
        if not self._settings.training and "training_iteration" in result and self.goal.metrics[0] in result:
            curve = self._curves.setdefault(trial_id, {})
            curve[result["training_iteration"]] = self.goal.measures(result)

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        evolution, reported = self._ready(), self._curves.pop(trial_id, {})
        # After a crash, Tune may restore trials that are newer than the searcher's saved state.
        if trial := evolution.pending.get(trial_id):
            evolution.tell(trial_id, self._take(trial_id, trial, None if error else result, reported))

    def add_evaluated_point(
        self,
        parameters: dict,
        value: float | Sequence[float] | Mapping[str, float] | None,
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Learn from a config that was evaluated elsewhere, and never suggest it.

        `value` is a number, a list with one for each metric, or a whole result, which constraints need.
        A config that lacks a key or lies outside the space is left out with a warning: its result is not
        that of any config inside.
        """
        self._early_points.append((parameters, None if error else value, pruned, intermediate_values or []))
        if self._given and self._mode:
            self._ready()

    def best(self) -> Winner | None:
        """The best feasible trial, by the first metric. None if no trial is feasible."""
        return self.goal.best(self._whole_trials())

    def front(self) -> list[Winner]:
        """The Pareto front of the feasible trials, the best in the first metric first."""
        return self.goal.front(self._whole_trials())

    def origin(self, trial_id: str) -> dict[str, Any]:
        """Where a running trial came from. `replay` needs it back. Its "repeat" is 0 for a first run."""
        return self._ready().pending[trial_id].as_json()

    def replay(self, trial_id: str, config: dict, origin: dict[str, Any], result: dict | None) -> None:
        """Take in a trial that an earlier attempt finished, or with no result, one that failed."""
        evolution = self._ready()
        trial = Suggestion.from_json(origin)
        if len(trial.values) != len(evolution.space):
            raise ValueError(f"{config} comes from another search space. Use add_evaluated_point for it.")
        evolution.replay(trial_id, trial, self._take(trial_id, trial, result, {}))

    def continuable(self) -> set[str]:
        """The trials that may yet be named as a parent. The weights of all others can go."""
        return self._ready().continuable()

    @property
    def exchanges(self) -> list[dict[str, Any]]:
        made = self._ready().progress.exchanges if self._given and self._mode else []
        return [self._signed(record) for record in made]

    def exchange(self, every: int) -> dict[str, Any] | None:
        """Swap elites if `every` more generations have finished. `EliteExchange` calls this."""
        evolution = self._evolution
        if not (evolution and self._settings.population and self._settings.nadam):
            return None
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
            "constraints": self._constraints,
            "strategy": self._strategy,
            "settings": asdict(self._settings),
            "space": self._encoder.signature,
            "curves": {id: list(curve.items()) for id, curve in self._curves.items()},
            "finished": dict(self._finished),
            "evolution": state.dump(evolution),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if state.get("version") == 1:
            state = _from_version_1(state)
        if state.get("version") != STATE_VERSION:
            raise ValueError("This is not a searcher state that this version of evotune can read.")
        if self._given:
            self._load(self._given, state)
        else:
            self._early_state = state

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_text(json.dumps(self.get_state()))

    def restore(self, checkpoint_path: str) -> None:
        """Go on from a saved search, with its settings and random state. The space must be the same."""
        self.set_state(json.loads(Path(checkpoint_path).read_text()))

    @property
    def _encoder(self) -> Encoder:
        if self._given is None:
            raise ValueError("There is no search space. Pass space=... or give the Tuner a param_space.")
        return self._given

    def _set_goal(self, metric: Any, mode: Any, constraints: Any) -> None:
        # Until the Tuner gives what is missing, stand-ins let the rest be checked.
        self.goal = Goal(DEFAULT_METRIC if metric is None else metric, mode or "min", constraints)
        self._metric, self._mode = (list(x) if isinstance(x, tuple) else x for x in (metric, mode))
        self._constraints = {
            name: {"low": low, "high": high} for name, (low, high) in self.goal.bounds.items()
        }

    def _bind(self, encoder: Encoder) -> None:
        for key, option in {"epochs": "training", "parent": "training", "seed": "repeats"}.items():
            if getattr(self._settings, option) and key in encoder.template:
                raise ValueError(f"With {option}, the searcher sets {key!r}. Take it out of the space.")
        if self._early_state:
            self._load(encoder, self._early_state)
            return
        for point in self._points:
            values, misfits = encoder.values(point)
            if misfits:
                nearest = encoder.config(values)
                logger.warning("%s lacks %s or leaves the space; trying %s.", point, misfits, nearest)
            self._queue.append(values)
        self._given = encoder

    def _load(self, encoder: Encoder, saved: dict[str, Any]) -> None:
        if saved["space"] != encoder.signature:
            raise ValueError("The saved search has another space. Give that one, or use add_evaluated_point.")
        self._set_goal(saved["metric"], saved["mode"], saved["constraints"])
        self._strategy, training = saved["strategy"], saved["settings"]["training"]
        self._settings = SearchSettings(**saved["settings"] | {"training": training and Training(**training)})
        self._curves = {id: dict(curve) for id, curve in saved["curves"].items()}
        self._finished = dict(saved["finished"])
        self._evolution = STRATEGIES[self._strategy](encoder.space, self.goal, self._settings, self._seed)
        state.load(self._evolution, saved["evolution"])
        self._given, self._early_state = encoder, None

    def _ready(self) -> Evolution:
        """The core, once it has taken in the evaluated points that were waiting for it."""
        encoder = self._encoder
        if not self._mode:
            raise ValueError('There is no objective. Give the searcher metric=... and mode="min" or "max".')
        if not self._evolution:
            self._evolution = STRATEGIES[self._strategy](encoder.space, self.goal, self._settings, self._seed)
            self._evolution.queue, self._evolution.progress.remaining = self._queue, self._remaining
        points, self._early_points = self._early_points, []
        for parameters, value, pruned, earlier in points:
            values, misfits = encoder.values(parameters)
            if misfits:
                logger.warning("Leaving out %s, which lacks %s or leaves the space.", parameters, misfits)
            else:
                self._evolution.add(values, results.evaluated(self.goal, value, pruned, earlier))
        return self._evolution

    def _take(self, id: str, trial: Suggestion, result: dict | None, reported: results.Curve) -> Result:
        """Note a trial's end for `best` and `front`, and put it in the core's terms."""
        result = result or {}
        taken = results.finished(self.goal, self._settings.training, trial, result, reported)
        scores = {name: measure(result.get(name)) for name in self.goal.names}
        if taken.measures[0] < math.inf and (absent := self.goal.bounds.keys() - result.keys()):
            logger.warning("Trial %s counts as infeasible, as it did not report %s.", id, sorted(absent))
        origin = {"values": trial.values, "epochs": trial.epochs, "repeat": trial.repeat}
        self._finished[id] = origin | {"stopped": taken.stopped}, scores
        return taken

    def _whole_trials(self) -> list[Finished]:
        """Those that a scheduler did not stop short of the longest."""
        lineages = self._evolution.lineages.values() if self._evolution else ()
        longest = max((n for lineage in lineages for n in lineage.losses if n < COMPLETE), default=0)
        return [
            (id, origin, scores)
            for id, (origin, scores) in self._finished.items()
            if origin.get("repeat") or (origin["stopped"] or longest) >= longest
        ]

    def _signed(self, record: dict[str, Any]) -> dict[str, Any]:
        """An exchange record with the core's losses turned into the metric, or back."""
        record = copy.deepcopy(record)
        moves = [move for move in (record["to_de"], record["to_nadam"]) if move]
        for entry in moves + [move["replaced"] for move in moves]:
            if self.goal.signs[0] < 0 and entry and entry["loss"] is not None:
                entry["loss"] = -entry["loss"]
        return record


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """A state of evotune 0.1, which had one metric and kept only the last trial of each config."""
    evolution, sign = saved["evolution"], -1 if saved["mode"] == "max" else 1
    trained = saved["settings"]["training"]
    finished = {
        id: (
            {"values": values, "epochs": trained and epochs, "stopped": None if trained else epochs},
            {saved["metric"] or DEFAULT_METRIC: sign * dict(losses)[epochs]},
        )
        for values, losses, epochs, id, *_ in evolution["lineages"]
        if id
    }
    return saved | {
        "version": 2,
        "constraints": None,
        "curves": {id: [(i, [loss]) for i, loss in curve] for id, curve in saved["curves"].items()},
        "finished": finished,
        "evolution": evolution | {"fits": [evolution["fit"]]},
    }

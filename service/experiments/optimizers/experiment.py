"""The optimizer benchmark: every optimizer at its default rate, then at a rate tuned on validation rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ....trainables.forecaster.plan import Plan
from ....trainables.forecaster.timeline import Timeline, most_recent
from ....trainables.forecaster.workload import SearchWorkload
from ....trainables.names import DEFAULT_RATES
from ....trainables.optimizer_benchmark.ranking import Entry, convergence_bar, on_common_seeds, ranked
from ....trainables.optimizer_benchmark.workload import ComparisonWorkload
from ....trainables.series import Series
from ...records import Candidate
from ...store.files import encode
from ...store.writer import RunWriter
from ..base import MODEL_FILE, REPORT_FILE, SERIES_FILE, Allowance, Experiment
from .result import OptimizerResult
from .spec import OptimizerBenchmarkSpec

if TYPE_CHECKING:
    from ..listed import Listed

LOOKBACK = 30
# Every optimizer tries these, which hold all the defaults, and then half a decade either side of its best.
LADDER = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_COMPILE_SECONDS = 1.0
_CURVE_POINTS = 100


class Key(NamedTuple):
    """What tells one run from another."""

    optimizer: str
    learning_rate: float
    seed: int

    @classmethod
    def of(cls, config: dict[str, Any]) -> Self:
        return cls(*(config[name] for name in cls._fields))

    @property
    def id(self) -> str:
        return f"{self.optimizer}-{self.learning_rate:g}-{self.seed}"


class OptimizerBenchmark(Experiment):
    spec: OptimizerBenchmarkSpec

    def __init__(self, spec: OptimizerBenchmarkSpec, store: RunWriter) -> None:
        super().__init__(spec, store)
        self.plan = _plan(spec, Series.from_bytes(store.read(SERIES_FILE)))
        self._seeds = range(spec.seed, spec.seed + spec.seeds)
        self._ended: dict[Key, Candidate] = {}
        self._begun: set[Key] = set()
        self._last_seconds = 0.0

    @classmethod
    def prepare(cls, spec: OptimizerBenchmarkSpec) -> dict[str, bytes]:
        from ...reading.reader import read_series

        series = most_recent(read_series(spec.data, spec), spec.rows)
        _plan(spec, series)
        return {SERIES_FILE: series.to_bytes()}

    def workload(self) -> ComparisonWorkload:
        return ComparisonWorkload(self.plan, self.spec.epochs)

    def planned(self) -> int:
        """At most: an optimizer whose default rate is its best needs no second set of seeds."""
        seeds = self.spec.seeds
        return len(self.spec.optimizers) * (len(LADDER) + 2 * seeds if self.spec.tune else seeds)

    def describe_loss(self, loss: float) -> str:
        return f"validation RMSE {loss**0.5:.5g}"

    @cached_property
    def searcher(self) -> "Listed":  # pyright: ignore[reportIncompatibleMethodOverride]
        from ..listed import Listed

        shared = {"network": self.spec.network, "units": self.spec.units, "lookback": self.plan.history}
        return Listed(lambda id: {**next(key for key in self._wanted() if key.id == id)._asdict(), **shared})

    def next_ids(self, allowance: Allowance) -> list[str]:
        due = [
            key for key in dict.fromkeys(self._wanted()) if key not in self._ended and key not in self._begun
        ]
        due = due[: allowance.candidates]
        # On a CPU, runs side by side are no faster than one after another.
        size = max(1, (allowance.gpu_memory or 0) // SearchWorkload(self.plan, self.spec.units).member_bytes)
        return [key.id for key in due if key.optimizer == due[0].optimizer][:size]

    def candidate(self, id: str, config: dict[str, Any]) -> Candidate:
        self._begun.add(Key.of(config))
        return Candidate(id, config, config["optimizer"], epochs=self.spec.epochs)

    def record(self, candidate: Candidate, artifact: bytes | None) -> None:
        super().record(candidate, artifact)
        self._ended[Key.of(candidate.config)] = candidate
        self._last_seconds = candidate.seconds or 0.0
        if candidate is self.best and artifact:
            self.store.write(MODEL_FILE, artifact)

    def needed_artifacts(self) -> set[str]:
        return {self.best.id} if self.best else set()

    def is_done(self, allowance: Allowance) -> bool:
        return allowance.seconds is not None and allowance.seconds < self._last_seconds + _COMPILE_SECONDS

    def result(self) -> OptimizerResult:
        default, tuned = self._entries()
        bar, best, layout = convergence_bar([*default, *tuned]), self.best, self.plan.series.layout
        return OptimizerResult(
            target=layout.target,
            unit=layout.unit,
            notes=list(self.plan.series.notes),
            results=ranked(default, bar),
            tuned=ranked(tuned, bar),
            converged_below=bar,
            epochs=self.spec.epochs,
            config=best and best.config,
            validation=best and best.details["validation"],
            test=best and best.details["test"],
            baselines={"persistence": best.details["persistence"]} if best else {},
        )

    def publish(self) -> None:
        """The curves go with every result, so that a report never mixes two."""
        self.store.write(REPORT_FILE, encode(self._report()))
        super().publish()

    @cached_property
    def _rows(self) -> dict[str, Any]:
        timeline, validation = Timeline(self.plan.series, self.plan.horizon), self.plan.folds[0]
        return {
            "training": timeline.describe(None, validation.fit_until),
            "validation": timeline.describe(*validation),
            "test": timeline.describe(*timeline.test),
        }

    def _report(self) -> dict[str, Any]:
        default, tuned = self._entries()
        shown = np.unique(np.linspace(0, self.spec.epochs - 1, _CURVE_POINTS).round().astype(int))

        def curves(entry: Entry) -> dict[str, Any]:
            each = {
                name: np.array([run[f"{name}_curve"] for run in entry.finished])
                for name in ("training", "validation")
            }
            return {
                name: {
                    "mean": runs.mean(axis=0)[shown],
                    "low": runs.min(axis=0)[shown],
                    "high": runs.max(axis=0)[shown],
                }
                for name, runs in each.items()
            }

        return {
            "rows": self._rows,
            "curves": {
                "epochs": shown + 1,
                "results": {entry.optimizer: curves(entry) for entry in default if entry.finished},
                "tuned": {entry.optimizer: curves(entry) for entry in tuned if entry.finished},
            },
            "rates": {
                name: [
                    {"learning_rate": key.learning_rate, "validation_loss": self._ended[key].loss}
                    for key in sorted(self._ladder(name))
                    if key in self._ended
                ]
                for name in (self.spec.optimizers if self.spec.tune else ())
            },
        }

    def _wanted(self) -> Iterator[Key]:
        """Every run that is known to be needed, in the order that makes the most of a short budget."""
        names = self.spec.optimizers
        yield from (Key(name, DEFAULT_RATES[name], seed) for seed in self._seeds for name in names)
        if self.spec.tune:
            yield from (key for name in names for key in self._ladder(name))
            rates = self._tuned_rates()
            yield from (Key(name, rate, seed) for seed in self._seeds for name, rate in rates.items())

    def _ladder(self, optimizer: str) -> list[Key]:
        keys = [Key(optimizer, rate, self._seeds[0]) for rate in LADDER]
        if not (best := self._winner(keys)):
            return keys
        return keys + [best._replace(learning_rate=float(f"{best.learning_rate * f:.1g}")) for f in (0.3, 3)]

    def _winner(self, keys: Sequence[Key]) -> Key | None:
        """Only once all have ended."""
        ended = all(key in self._ended for key in keys)
        return min(keys, key=lambda key: self._ended[key].rank) if ended else None

    def _tuned_rates(self) -> dict[str, float]:
        winners = (self._winner(self._ladder(name)) for name in self.spec.optimizers)
        return {key.optimizer: key.learning_rate for key in winners if key}

    def _entries(self) -> tuple[list[Entry], list[Entry]]:
        def at(rates: dict[str, float]) -> list[Entry]:
            entries = []
            for name, rate in rates.items():
                ended = {seed: self._ended.get(Key(name, rate, seed)) for seed in self._seeds}
                runs = {seed: None if c.loss is None else c.details for seed, c in ended.items() if c}
                entries.append(Entry(name, rate, runs))
            return on_common_seeds(entries)

        return at({name: DEFAULT_RATES[name] for name in self.spec.optimizers}), at(self._tuned_rates())


def _plan(spec: OptimizerBenchmarkSpec, series: Series) -> Plan:
    longest = max(segment.stop - segment.start for segment in series.segments)
    return Plan.of(series, spec.horizon, spec.lookback or max(4, min(LOOKBACK, longest // 8)), paper=True)

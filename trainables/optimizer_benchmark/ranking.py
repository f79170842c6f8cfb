"""From single runs to a table over seeds, and a ranking with significance tests."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

FIGURES = ("train_loss", "test_loss", "mae", "mse", "rmse", "r2", "mape", "evs")
# A run has converged once its validation loss is within this factor of the best optimizer's.
CONVERGED = 1.05
CONFIDENCE = 0.95
# Two optimizers are level if their RMSEs differ by less than this share, with that confidence.
LEVEL_WITHIN = 0.1


class Entry(NamedTuple):
    """One optimizer at one rate."""

    optimizer: str
    learning_rate: float
    # Each run's details by seed; None if it diverged or failed.
    runs: Mapping[int, dict[str, Any] | None]

    @property
    def finished(self) -> list[dict[str, Any]]:
        return [run for _, run in sorted(self.runs.items()) if run]


def on_common_seeds(entries: Sequence[Entry]) -> list[Entry]:
    """If a benchmark is cut short, some optimizers have more seeds, and their means would not compare."""
    entries = [entry for entry in entries if entry.runs]
    seeds = [seed for seed in (entries[0].runs if entries else ()) if all(seed in e.runs for e in entries)]
    return [entry._replace(runs={seed: entry.runs[seed] for seed in seeds}) for entry in entries if seeds]


def convergence_bar(entries: Sequence[Entry]) -> float | None:
    """The validation loss that counts as converged. One for all, so that standing still never does."""
    curves = [np.mean([run["validation_curve"] for run in e.finished], axis=0) for e in entries if e.finished]
    return CONVERGED * float(np.min(curves)) if curves else None


def ranked(entries: Sequence[Entry], bar: float | None) -> list[dict[str, Any]]:
    """Lowest mean test RMSE first, after all that diverged less often."""
    rows = [(entry, _row(entry, bar or 0.0)) for entry in entries]
    rows.sort(key=lambda pair: (pair[1]["diverged"], pair[1]["rmse"] or 0.0))
    for place, (entry, row) in enumerate(rows):
        verdicts = {other.optimizer: compare(entry, other) for other, _ in rows if other is not entry}
        row["rank"] = place + 1
        row["level_with"] = [name for name, found in verdicts.items() if found["verdict"] == "noise"]
        row["versus_next"] = verdicts[rows[place + 1][0].optimizer] if place + 1 < len(rows) else None
    return [row for _, row in rows]


def compare(one: Entry, other: Entry) -> dict[str, Any]:
    """A difference is real if paired t-tests find it over both the seeds and stretches of the test rows.

    Failing to find one does not show that there is none. It is noise only if the seeds rule out a large one.
    """
    pairs = [(run, other.runs[seed]) for seed, run in one.runs.items() if run and other.runs.get(seed)]
    gaps = np.array([second["test"]["rmse"] - first["test"]["rmse"] for first, second in pairs if second])
    found = {"optimizer": other.optimizer, "difference": float(gaps.mean()) if pairs else None}
    if len(pairs) < 2:
        return found | {"interval": None, "verdict": "unknown"}
    by_stretch = [np.subtract(b["test_stretches"], a["test_stretches"]) for a, b in pairs if b]
    low, high = _interval(gaps)
    holds = _interval(np.mean(by_stretch, axis=0))
    real = min(low, holds[0]) > 0 or max(high, holds[1]) < 0
    small = max(-low, high) < LEVEL_WITHIN * np.mean([first["test"]["rmse"] for first, _ in pairs])
    return found | {"interval": [low, high], "verdict": "real" if real else "noise" if small else "unknown"}


def _interval(sample: np.ndarray) -> tuple[float, float]:
    from scipy.special import stdtrit

    if len(sample) < 2:
        return -math.inf, math.inf
    half = stdtrit(len(sample) - 1, (1 + CONFIDENCE) / 2) * sample.std(ddof=1) / len(sample) ** 0.5
    return float(sample.mean() - half), float(sample.mean() + half)


def _row(entry: Entry, bar: float) -> dict[str, Any]:
    runs = entry.finished
    each = [{"train_loss": r["training_curve"][-1], "test_loss": r["test"]["mse"], **r["test"]} for r in runs]
    samples = {name: [run[name] for run in each if run[name] is not None] for name in FIGURES}
    reached = [
        (int(np.argmax(below)) + 1, run["seconds_an_epoch"])
        for run in runs
        if (below := np.array(run["validation_curve"]) <= bar).any()
    ]
    return {
        "optimizer": entry.optimizer,
        "learning_rate": entry.learning_rate,
        **{name: _mean(sample) for name, sample in samples.items()},
        "spread": {name: float(np.std(s, ddof=1)) if len(s) > 1 else None for name, s in samples.items()},
        "seeds": len(entry.runs),
        "diverged": len(entry.runs) - len(runs),
        "converged": len(reached),
        "epochs_to_converge": _mean([epoch for epoch, _ in reached]),
        "seconds_to_converge": _mean([epoch * pace for epoch, pace in reached]),
    }


def _mean(sample: Sequence[float]) -> float | None:
    return float(np.mean(sample)) if sample else None

"""Every method by name, and a cache of its runs.

As a script it fills the cache, which lets DEHB run in an environment of its own:
    python runs.py DATA CACHE SEEDS METHOD...
"""

import json
import os
import sys
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import ours
import peers
import problems

TASKS = {"HPOLib": problems.HPOLIB, "LCBench": problems.LCBENCH}
EPOCH_BUDGET = 40 * problems.EPOCHS

BY_TRIALS = {
    "evotune": partial(ours.by_trials, trials=150),
    "evotune, 16 at once": partial(ours.by_trials, trials=200, workers=16),
    "no exchange": partial(ours.by_trials, trials=100, exchange=False),
    "no screening": partial(ours.by_trials, trials=150, strategy="textbook"),
    "TPE": partial(peers.optuna_trials, sampler="TPESampler", trials=150),
    "GPSampler": partial(peers.optuna_trials, sampler="GPSampler", trials=100),
}
BY_EPOCHS = {
    "evotune, early stopping": partial(ours.by_epochs, epochs=EPOCH_BUDGET),
    "early stopping, no exchange": partial(ours.by_epochs, epochs=EPOCH_BUDGET // 2, exchange=False),
    "no early stopping": partial(ours.by_epochs, epochs=EPOCH_BUDGET // 2, first_epochs=None),
    "DEHB": partial(peers.dehb_epochs, epochs=EPOCH_BUDGET),
    "TPE + Hyperband": partial(peers.optuna_epochs, sampler="TPESampler", epochs=EPOCH_BUDGET),
    "GPSampler + Hyperband": partial(peers.optuna_epochs, sampler="GPSampler", epochs=EPOCH_BUDGET),
}


def cached_at(method, family, task, cache, seed):
    return Path(cache) / method / f"{family}-{task}-{seed}.json"


def runs(method, family, task, data, cache, seeds):
    """One result a seed, from the cache where it has one."""
    results = []
    for seed in range(seeds):
        path = cached_at(method, family, task, cache, seed)
        if not path.exists():
            problem = problems.load(family, task, data)
            problem.reseed(seed)
            result = (BY_TRIALS | BY_EPOCHS)[method](problem, seed)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result))
        results.append(json.loads(path.read_text()))
    return results


if __name__ == "__main__":
    data, cache, seeds, *methods = sys.argv[1:]
    for method in methods:
        for family in TASKS if method in BY_TRIALS else ["LCBench"]:
            for task in TASKS[family]:
                runs(method, family, task, data, cache, int(seeds))

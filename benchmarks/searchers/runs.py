"""Every task and method by name, and a cache of their runs.

As a script it fills the cache for DEHB, which needs an environment of its own:
    python runs.py DATA CACHE SEEDS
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

BBOB_FUNCTIONS, BBOB_DIMENSIONS = (6, *range(15, 25)), (5, 10, 20)
TASKS = {
    "HPOLib": ["naval_propulsion", "parkinsons_telemonitoring", "protein_structure", "slice_localization"],
    # Every ninth of the 34 tasks, in the order of config_space.json.
    "LCBench": ["3945", "167152", "168329", "189865"],
    "XGBoost": ["12", "16", "1501", "40499"],
    "Digits": ["MLP"],
    "BBOB": [f"{function}-{size}" for function in BBOB_FUNCTIONS for size in BBOB_DIMENSIONS],
}
# Those searched for two objectives, or under a constraint.
TRADE_OFFS = [("XGBoost", task) for task in ("12", "28", "182")]
TRADE_OFFS += [("HPOLib", task) for task in TASKS["HPOLib"][:2]]
EPOCH_BUDGET = 40 * problems.EPOCHS


def _optuna(sampler, **options):
    return partial(peers.optuna_trials, sampler=sampler, **options)


BY_TRIALS = {
    "evotune": ours.by_trials,
    "noisy": ours.noisy,
    "no exchange": partial(ours.by_trials, exchange=False),
    "random": _optuna("RandomSampler"),
    "TPE": _optuna("TPESampler"),
    # Optuna's advice for conditional spaces.
    "grouped TPE": _optuna("TPESampler", multivariate=True, group=True),
    "GPSampler": _optuna("GPSampler"),
    "CMA-ES": peers.cma_trials,
    # Its default of 50 would give only two generations in 100 trials.
    "NSGA-II": _optuna("NSGAIISampler", population_size=20),
}
BY_EPOCHS = {
    "evotune by epochs": ours.by_epochs,
    "no exchange by epochs": partial(ours.by_epochs, exchange=False),
    "DEHB": peers.dehb_epochs,
    "TPE + Hyperband": partial(peers.optuna_epochs, sampler="TPESampler"),
    "GPSampler + Hyperband": partial(peers.optuna_epochs, sampler="GPSampler"),
}


def runs(method, family, task, data, cache, seeds, **options):
    """One result a seed, from the cache where it has one."""
    results, setting = [], ",".join(f"{key}={value}" for key, value in sorted(options.items()))
    for seed in seeds:
        path = Path(cache) / method / f"{family}-{task}-{setting}-{seed}.json"
        if not path.exists():
            problem = problems.load(family, task, data)
            problem.reseed(seed)
            result = (BY_TRIALS | BY_EPOCHS)[method](problem, seed, **options)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(result))
        results.append(json.loads(path.read_text()))
    return results


if __name__ == "__main__":
    data, cache, seeds = sys.argv[1:]
    for task in TASKS["LCBench"]:
        runs("DEHB", "LCBench", task, data, cache, range(int(seeds)), epochs=EPOCH_BUDGET)

"""evotune's searcher, driven as Tune drives it but on a simulated clock."""

import heapq
import itertools
import time
from collections import defaultdict

import numpy as np
from peers import FIRST_EPOCHS
from problems import EPOCHS

# The standard deviation of the noise that `noisy` adds.
NOISE = 3


def _domain(name, domain):
    from ray import tune

    if isinstance(domain, list):
        return tune.choice(domain)
    if isinstance(domain, dict):
        return tune.choice([{name: option} | _space(opened) for option, opened in domain.items()])
    low, high, log = domain
    if isinstance(low, int):
        return (tune.lograndint if log else tune.randint)(low, high + 1)
    return (tune.loguniform if log else tune.uniform)(low, high)


def _space(space):
    return {name: _domain(name, domain) for name, domain in space.items()}


def flat(config):
    flattened = {}
    for name, value in config.items():
        flattened |= flat(value) if isinstance(value, dict) else {name: value}
    return flattened


def start(problem, seed, exchange=True, metrics=("loss",), limit=None, **options):
    """A searcher, and what to call after each trial. `limit` is the most expense that is feasible."""
    from evotune.searchers import DifferentialEvolution, EliteExchange

    goal = {"metric": "loss", "mode": "min"}
    if len(metrics) > 1:
        goal = {"metric": list(metrics), "mode": ["min"] * len(metrics)}
    if limit is not None:
        goal["constraints"] = {"expense": {"high": limit}}
    searcher = DifferentialEvolution(_space(problem.space), seed=seed, **goal, **options)
    return searcher, EliteExchange(searcher).exchange_if_due if exchange else lambda: None


def by_trials(problem, seed, trials, workers=1, **options):
    """Each trial takes the time that the problem gives for it. `clock` is when each one ended."""
    searcher, after_trial = start(problem, seed, **options)
    run, running, now, ids = defaultdict(list), [], 0.0, map(str, itertools.count())
    for _ in range(trials):
        while len(running) < workers:
            id, before = next(ids), time.process_time()
            config = searcher.suggest(id)
            run["suggesting"].append(time.process_time() - before)
            result = problem.evaluate(flat(config))
            heapq.heappush(running, (now + result["seconds"], id, result))
        now, id, result = heapq.heappop(running)
        searcher.on_trial_complete(id, result)
        after_trial()
        for key, value in (result | {"clock": now}).items():
            run[key].append(value)
    return run


def noisy(problem, seed, trials, repeats):
    """The winner's score, and its loss without the noise."""
    searcher, after_trial = start(problem, seed, repeats=repeats)
    searcher.set_remaining(trials)
    rng, true = np.random.default_rng(seed), {}
    for id in map(str, range(trials)):
        true[id] = problem.evaluate(searcher.suggest(id))["loss"]
        searcher.on_trial_complete(id, {"loss": true[id] + rng.normal(0, NOISE)})
        after_trial()
    best = searcher.best()
    return {"score": best.scores["loss"], "true": true[best.id]}


def by_epochs(problem, seed, epochs, first_epochs=FIRST_EPOCHS, base=EPOCHS, **options):
    from evotune.searchers import Training

    searcher, after_trial = start(problem, seed, training=Training(base, first_epochs, EPOCHS), **options)
    losses, trained, ids = [], {None: 0}, map(str, itertools.count())
    while len(losses) < epochs:
        config = searcher.suggest(id := next(ids))
        curve = problem.curve(config, trained[config["parent"]], config["epochs"])
        trained[id] = config["epochs"]
        searcher.on_trial_complete(id, {"loss": curve[-1], "curve": curve})
        after_trial()
        losses += curve
    return {"loss": losses[:epochs]}

"""evotune's searcher, driven as Tune drives it but on a simulated clock."""

import heapq
import itertools
import time

from peers import FIRST_EPOCHS
from problems import EPOCHS


def _domain(domain):
    from ray import tune

    if isinstance(domain, list):
        return tune.choice(domain)
    low, high, log = domain
    if isinstance(low, int):
        return (tune.lograndint if log else tune.randint)(low, high + 1)
    return (tune.loguniform if log else tune.uniform)(low, high)


def start(problem, seed, exchange=True, **options):
    """A searcher, and what to call after each trial."""
    from evotune.searchers import DifferentialEvolution, EliteExchange

    space = {name: _domain(domain) for name, domain in problem.space.items()}
    searcher = DifferentialEvolution(space, metric="loss", mode="min", seed=seed, **options)
    return searcher, EliteExchange(searcher).exchange_if_due if exchange else lambda: None


def by_trials(problem, seed, trials, workers=1, **options):
    """Each trial takes the time that the problem gives for it. `clock` is when each one ended."""
    searcher, after_trial = start(problem, seed, **options)
    run, running, now, ids = {"losses": [], "clock": [], "seconds": []}, [], 0.0, map(str, itertools.count())
    while len(run["losses"]) < trials:
        while len(running) < workers:
            id, before = next(ids), time.process_time()
            config = searcher.suggest(id)
            run["seconds"].append(time.process_time() - before)
            loss, duration = problem.evaluate(config)
            heapq.heappush(running, (now + duration, id, loss))
        now, id, loss = heapq.heappop(running)
        searcher.on_trial_complete(id, {"loss": loss})
        after_trial()
        run["losses"].append(loss)
        run["clock"].append(now)
    return run


def by_epochs(problem, seed, epochs, first_epochs=FIRST_EPOCHS, **options):
    from evotune.searchers import Training

    searcher, after_trial = start(problem, seed, training=Training(EPOCHS, first_epochs, EPOCHS), **options)
    losses, trained, ids = [], {None: 0}, map(str, itertools.count())
    while len(losses) < epochs:
        config = searcher.suggest(id := next(ids))
        curve = problem.curve(config, trained[config["parent"]], config["epochs"])
        trained[id] = config["epochs"]
        searcher.on_trial_complete(id, {"loss": curve[-1], "curve": curve})
        after_trial()
        losses += curve
    return {"losses": losses[:epochs]}

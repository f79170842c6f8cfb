"""Optuna's samplers and DEHB, each with its own defaults.

A run returns lists by name: `loss` has one entry for each trial, or for each epoch trained.
"""

import tempfile
import time
import warnings
from collections import defaultdict

import numpy as np
from problems import EPOCHS

# The first epoch of LCBench says nothing about the last, so no method judges a trial before the second.
FIRST_EPOCHS = 2


def _study(sampler, seed, objectives=1, pruned=False, **options):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    return optuna.create_study(
        # Hyperband assigns brackets by a hash of the name.
        study_name=f"seed-{seed}",
        directions=["minimize"] * objectives,
        sampler=getattr(optuna.samplers, sampler)(seed=seed, **options),
        pruner=optuna.pruners.HyperbandPruner(FIRST_EPOCHS, EPOCHS) if pruned else None,
    )


def _draw(trial, space):
    """A name that two branches share is one parameter, so that both inform it."""
    config = {}
    for name, domain in space.items():
        if isinstance(domain, tuple):
            low, high, log = domain
            suggest = trial.suggest_int if isinstance(low, int) else trial.suggest_float
            config[name] = suggest(name, low, high, log=log)
        else:
            config[name] = trial.suggest_categorical(name, list(domain))
            if isinstance(domain, dict):
                config |= _draw(trial, domain[config[name]])
    return config


def optuna_trials(problem, seed, sampler, trials, metrics=("loss",), limit=None, **options):
    """`limit` is the most expense that is feasible."""
    study, run = _study(sampler, seed, len(metrics), **options), defaultdict(list)
    for _ in range(trials):
        start = time.process_time()
        trial = study.ask()
        config = _draw(trial, problem.space)
        suggesting = time.process_time() - start
        result = problem.evaluate(config)
        if limit is not None:
            trial.set_constraint("expense", result["expense"] - limit)
        study.tell(trial, [result[metric] for metric in metrics])
        for key, value in (result | {"suggesting": suggesting}).items():
            run[key].append(value)
    return run


def cma_trials(problem, seed, trials):
    """Optuna's CmaEsSampler without its study: the same library, start and step, but far quicker."""
    from cmaes import CMA

    bounds = np.array([domain[:2] for domain in problem.space.values()])
    search, losses = CMA(bounds.mean(axis=1), np.ptp(bounds, axis=1).min() / 6, bounds, seed=seed), []
    while len(losses) < trials:
        points = [search.ask() for _ in range(search.population_size)]
        generation = [problem.evaluate(dict(zip(problem.space, x, strict=True)))["loss"] for x in points]
        search.tell(list(zip(points, generation, strict=True)))
        losses += generation
    return {"loss": losses[:trials]}


def optuna_epochs(problem, seed, sampler, epochs):
    from optuna.trial import TrialState

    study, losses = _study(sampler, seed, pruned=True), []
    while len(losses) < epochs:
        trial = study.ask()
        config = _draw(trial, problem.space)
        for epoch, loss in enumerate(problem.curve(config), 1):
            losses.append(loss)
            trial.report(loss, epoch)
            if epoch < EPOCHS and trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                break
        else:
            study.tell(trial, losses[-1])
    return {"loss": losses[:epochs]}


def dehb_epochs(problem, seed, epochs):
    import ConfigSpace
    from dehb import DEHB

    space = ConfigSpace.ConfigurationSpace(seed=seed)
    for name, (low, high, log) in problem.space.items():
        space.add(
            (ConfigSpace.Integer if isinstance(low, int) else ConfigSpace.Float)(name, (low, high), log=log)
        )
    losses, trained = [], {}
    with tempfile.TemporaryDirectory() as folder:
        search = DEHB(
            cs=space,
            dimensions=len(space),
            # A 27th of the full training, which rounds to two epochs and gives DEHB its fourth rung.
            min_fidelity=EPOCHS / 27.01,
            max_fidelity=EPOCHS,
            n_workers=1,
            seed=seed,
            output_path=folder,
            save_freq="end",
            log_level="ERROR",
        )
        while len(losses) < epochs:
            job = search.ask()
            config, stop = dict(job["config"]), round(job["fidelity"])
            curve, key = problem.curve(config, stop=stop), tuple(config.values())
            # A promoted configuration pays only for its further epochs, as ours do.
            losses += curve[trained.get(key, 0) :]
            trained[key] = max(stop, trained.get(key, 0))
            search.tell(job, {"fitness": curve[-1], "cost": stop})
    return {"loss": losses[:epochs]}

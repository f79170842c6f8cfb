"""Optuna's samplers and DEHB, each with its own defaults.

A run returns `losses`, one for each trial or each epoch trained.
"""

import tempfile
import time

from problems import EPOCHS

# The first epoch of LCBench says nothing about the last, so no method judges a trial before the second.
FIRST_EPOCHS = 2


def _study(sampler, seed, pruned=False):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(
        # Hyperband assigns brackets by a hash of the name.
        study_name=f"seed-{seed}",
        sampler=getattr(optuna.samplers, sampler)(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(FIRST_EPOCHS, EPOCHS) if pruned else None,
    )


def _draw(trial, name, domain):
    if isinstance(domain, list):
        return trial.suggest_categorical(name, domain)
    low, high, log = domain
    return (trial.suggest_int if isinstance(low, int) else trial.suggest_float)(name, low, high, log=log)


def _ask(study, problem):
    trial = study.ask()
    return trial, {name: _draw(trial, name, domain) for name, domain in problem.space.items()}


def optuna_trials(problem, seed, sampler, trials):
    study, losses, seconds = _study(sampler, seed), [], []
    for _ in range(trials):
        start = time.process_time()
        trial, config = _ask(study, problem)
        seconds.append(time.process_time() - start)
        losses.append(problem.evaluate(config)[0])
        study.tell(trial, losses[-1])
    return {"losses": losses, "seconds": seconds}


def optuna_epochs(problem, seed, sampler, epochs):
    from optuna.trial import TrialState

    study, losses = _study(sampler, seed, pruned=True), []
    while len(losses) < epochs:
        trial, config = _ask(study, problem)
        for epoch, loss in enumerate(problem.curve(config), 1):
            losses.append(loss)
            trial.report(loss, epoch)
            if epoch < EPOCHS and trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                break
        else:
            study.tell(trial, losses[-1])
    return {"losses": losses[:epochs]}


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
    return {"losses": losses[:epochs]}

"""The searcher against Optuna and DEHB on HPOLib and LCBench, as Markdown tables.

    python benchmarks/searchers/compare.py --data ../shared/data --cache DIR --dehb-python VENV/bin/python

Runs are kept in the cache, one folder a method; delete a folder to run that method again.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import runs  # isort: skip  (it limits NumPy's threads, so it comes first)

import numpy as np
import ours
import problems
from figures import best_so_far, first_reached, geometric_mean, interval, median, plot, reaches, table
from runs import EPOCH_BUDGET, TASKS

CHECKPOINTS = (30, 60, 100)
PRUNING_PEERS = ("DEHB", "TPE + Hyperband", "GPSampler + Hyperband")
ratio = partial(interval, combine=geometric_mean, style=".2f")


class Results:
    def __init__(self, options):
        self.options = options

    def runs(self, method, family, task):
        return runs.runs(method, family, task, self.options.data, self.options.cache, self.options.seeds)

    def curves(self, family, *methods):
        """For each task, the curves of each method."""
        return {
            task: [best_so_far(self.runs(method, family, task)) for method in methods]
            for task in TASKS[family]
        }


def steps_to(curves, target):
    return f"{'' if reaches(curves, target) else 'over '}{first_reached(curves, target)}"


def against_tpe(results):
    def share(mine, tpe):
        target = median(tpe[:, -1])
        return first_reached(mine, target) / first_reached(tpe, target)

    rows = []
    for family in TASKS:
        tasks = results.curves(family, "evotune", "TPE")
        for name, (mine, tpe) in tasks.items():
            target = median(tpe[:, -1])
            cells = [
                f"{target:.3f}",
                steps_to(tpe, target),
                steps_to(mine, target),
                ratio(share, [[mine, tpe]]),
            ]
            rows.append([f"{family} {name}", *cells])
        rows.append([f"**{family}**, geometric mean", "", "", "", ratio(share, tasks.values())])
    table(
        "Trials to reach TPE's median at 150 trials", ["Task", "That loss", "TPE", "evotune", "Share"], rows
    )


def differences(results, title, family_methods, checkpoints):
    """How much higher each method's mean best loss is than that of its reference."""
    rows = []
    for family, method, reference in family_methods:
        tasks = results.curves(family, method, reference).values()
        gaps = [
            interval(
                lambda a, b: a.mean() - b.mean(),
                [[c[:, n - 1] for c in task] for task in tasks],
                style="+.3f",
            )
            for n in checkpoints
        ]
        rows.append([family, f"{method} less {reference}", *gaps])
    table(title, ["Benchmark", "Mean best loss", *checkpoints], rows)


def against_gp(results):
    pairs = [(family, "evotune", peer) for family in TASKS for peer in ("GPSampler", "TPE")]
    differences(results, "After so many trials; below zero, evotune is ahead", pairs, CHECKPOINTS)


def suggestion_time(results):
    rows = []
    for family, names in TASKS.items():
        mine, gp, tpe = (
            # Optuna's first ten are random, and load its libraries.
            np.array(
                [
                    np.mean(run["seconds"][11:100])
                    for name in names
                    for run in results.runs(method, family, name)
                ]
            )
            for method in ("evotune", "GPSampler", "TPE")
        )
        times = [f"{1000 * seconds.mean():.1f}" for seconds in (mine, gp, tpe)]
        rows.append([family, *times, interval(lambda a, b: a.mean() / b.mean(), [[mine, gp]])])
    table(
        "CPU ms a suggestion, trials 12 to 100",
        ["Benchmark", "evotune", "GPSampler", "TPE", "Share of GP's"],
        rows,
    )


def long_history(results):
    rows = []
    for family, names in TASKS.items():
        problem = problems.load(family, names[0], results.options.data)
        searcher, _ = ours.start(problem, seed=0)
        # The textbook form fills the history quickly.
        filler, _ = ours.start(problem, seed=0, strategy="textbook")
        for id in map(str, range(5000)):
            config = filler.suggest(id)
            origin, result = filler.origin(id), {"loss": problem.evaluate(config)[0]}
            filler.on_trial_complete(id, result)
            searcher.replay(id, config, origin, result)
        times = []
        for id in map(str, range(5000, 5100)):
            start = time.process_time()
            config = searcher.suggest(id)
            times.append(1000 * (time.process_time() - start))
            searcher.on_trial_complete(id, {"loss": problem.evaluate(config)[0]})
        rows.append([family, *(f"{ms:.0f}" for ms in (np.mean(times), np.quantile(times, 0.95), max(times)))])
    table("CPU ms for each of 100 suggestions after 5,000 trials", ["Benchmark", "Mean", "95%", "Most"], rows)


def by_epochs(results):
    def target(peers):
        return min(median(curves[:, -1]) for curves in peers)

    def share(mine, *peers):
        return first_reached(mine, target(peers)) / EPOCH_BUDGET

    tasks, rows = results.curves("LCBench", "evotune, early stopping", *PRUNING_PEERS), []
    for name, (mine, *peers) in tasks.items():
        finals = [f"{median(curves[:, -1]):.2f}" for curves in (*peers, mine, mine[:, : EPOCH_BUDGET // 2])]
        quickest = min(first_reached(curves, target(peers)) for curves in peers)
        rows.append([name, *finals, quickest, steps_to(mine, target(peers)), ratio(share, [[mine, *peers]])])
    rows.append(["**Geometric mean**", *[""] * (len(PRUNING_PEERS) + 4), ratio(share, tasks.values())])
    header = [
        "Task",
        *PRUNING_PEERS,
        "evotune",
        "evotune, in half",
        "Best peer's epochs",
        "evotune's epochs",
        f"Share of {EPOCH_BUDGET}",
    ]
    table(f"LCBench: median error after {EPOCH_BUDGET} epochs, and epochs to the best peer's", header, rows)


def in_parallel(results):
    def speedup(one, many, trials):
        target = median(one[:, 0, trials - 1])
        return first_reached(one[:, 0], target, one[:, 1]) / first_reached(many[:, 0], target, many[:, 1])

    def timed(method, family, task):
        found = results.runs(method, family, task)
        return np.stack([best_so_far(found), [run["clock"] for run in found]], axis=1)

    rows = []
    for family, names in TASKS.items():
        tasks = [
            [timed(method, family, name) for method in ("evotune", "evotune, 16 at once")] for name in names
        ]
        missed = sum(not reaches(many[:, 0], median(one[:, 0, CHECKPOINTS[-1] - 1])) for one, many in tasks)
        cells = [ratio(partial(speedup, trials=trials), tasks, style=".1f") for trials in CHECKPOINTS]
        rows.append([family, *cells, missed])
    title = "How many times sooner 16 workers reach one worker's median after so many trials"
    table(title, ["Benchmark", *CHECKPOINTS, "Tasks where they never do"], rows)


def ablation(results):
    pairs = [(family, part, "evotune") for family in TASKS for part in ("no screening", "no exchange")]
    differences(results, "After so many trials; above zero, the part helps", pairs, CHECKPOINTS)
    parts = ("no early stopping", "early stopping, no exchange")
    pairs = [("LCBench", part, "evotune, early stopping") for part in parts]
    differences(results, "After so many epochs; above zero, the part helps", pairs, (260, 520, 1040))


def draw(results, folder):
    def panels(families, methods):
        return {
            f"{family} {task}": {
                method: best_so_far(results.runs(method, family, task)) for method in methods
            }
            for family in families
            for task in TASKS[family]
        }

    folder.mkdir(parents=True, exist_ok=True)
    plot(
        folder / "regret-trials.png", panels(TASKS, ("evotune", "TPE", "no screening", "GPSampler")), "trials"
    )
    methods = ("evotune, early stopping", "no early stopping", *PRUNING_PEERS)
    plot(folder / "regret-epochs.png", panels(["LCBench"], methods), "epochs")


def main():
    parts = {
        part.__name__: part
        for part in (against_tpe, against_gp, suggestion_time, long_history, by_epochs, in_parallel, ablation)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", required=True, help="the folder that holds lcbench/")
    parser.add_argument("--cache", required=True)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--dehb-python", default=sys.executable, help="a Python with dehb and onnxruntime")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--images", type=Path, help="where to draw the regret curves")
    options = parser.parse_args()
    if "by_epochs" in options.only or options.images:
        command = [
            options.dehb_python,
            runs.__file__,
            options.data,
            options.cache,
            str(options.seeds),
            "DEHB",
        ]
        subprocess.run(command, check=True)
    for name in options.only:
        parts[name](Results(options))
    if options.images:
        draw(Results(options), options.images)


if __name__ == "__main__":
    main()

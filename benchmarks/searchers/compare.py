"""The searcher against Optuna's samplers, CMA-ES and DEHB, as Markdown tables.

    python benchmarks/searchers/compare.py --data DATA --cache DIR --only conditional trade_offs

Runs are kept in the cache, one folder a method; delete a folder to run that method again.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import runs  # isort: skip  (it limits NumPy's threads, so it comes first)

import numpy as np
import ours
import problems
from figures import best_so_far, first_reached, geometric_mean, hypervolumes, interval, median, plot, table
from runs import BBOB_DIMENSIONS, BBOB_FUNCTIONS, EPOCH_BUDGET, TASKS, TRADE_OFFS

TABULATED = ("HPOLib", "LCBench")
PRUNING_PEERS = ("DEHB", "TPE + Hyperband", "GPSampler + Hyperband")
BOTH = ("loss", "expense")


class Results:
    def __init__(self, options):
        self.options = options

    def runs(self, method, family, task, seeds=None, **setting):
        seeds = range(seeds or self.options.seeds)
        return runs.runs(method, family, task, self.options.data, self.options.cache, seeds, **setting)

    def curves(self, *arguments, **setting):
        return best_so_far(self.runs(*arguments, **setting))

    def random_results(self, family, task):
        drawn = self.runs("random", family, task, 10, trials=100)
        return np.vstack([np.column_stack([run[key] for key in BOTH]) for run in drawn])


def trials_to(mine, peer):
    """The trials in which half of our seeds reach the peer's last median, with its interval."""
    text = interval(lambda a, b: first_reached(a, median(b[:, -1])), [[mine, peer]], style=".0f")
    return text.replace(str(mine.shape[1] + 1), "never")


def milliseconds(found):
    # Optuna's first ten are random, and load its libraries.
    return f"{1000 * np.mean([run['suggesting'][11:] for run in found]):.1f}"


def gaps(tasks, checkpoints):
    """How much higher the first method's mean best loss is than the second's, over all tasks."""
    return [
        interval(
            lambda a, b: a.mean() - b.mean(), [[c[:, n - 1] for c in task] for task in tasks], style="+.3f"
        )
        for n in checkpoints
    ]


def conditional(results):
    rows = []
    for task in TASKS["XGBoost"]:
        mine, *peers = (
            results.curves(m, "XGBoost", task, trials=100) for m in ("evotune", "TPE", "grouped TPE")
        )
        errors = [f"{median(curves[:, -1]):.2f}" for curves in (*peers, mine)]
        rows.append([task, *errors, *(trials_to(mine, peer) for peer in peers)])
    header = ["Task", "TPE", "Grouped TPE", "evotune", "Trials to TPE's", "Trials to grouped TPE's"]
    table("XGBoost: median error in percent after 100 trials", header, rows)


def trade_offs(results):
    methods = {"NSGA-II": None, "TPE": None, "GPSampler": results.options.gp_seeds, "evotune": None}
    rows, every = [], {method: [] for method in methods}
    for family, task in TRADE_OFFS:
        found = {m: results.runs(m, family, task, n, trials=100, metrics=BOTH) for m, n in methods.items()}
        points = {m: [np.column_stack([run[key] for key in BOTH]) for run in found[m]] for m in methods}
        reference = np.median(results.random_results(family, task), axis=0)
        whole = hypervolumes(np.vstack([np.vstack(each) for each in points.values()]), reference)[-1]
        missing = {m: 1 - np.array([hypervolumes(p, reference) for p in points[m]]) / whole for m in methods}
        cells = [f"{np.median(missing[method][:, -1]):.3f}" for method in methods]
        rows.append([f"{family} {task}", *cells, trials_to(missing["evotune"], missing["TPE"])])
        for method in methods:
            every[method] += found[method]
    rows.append(["CPU ms a suggestion", *map(milliseconds, every.values()), ""])
    table("Median share of hypervolume missing after 100 trials", ["Task", *methods, "Trials to TPE's"], rows)


def constrained(results):
    rows = []
    for family, task in TRADE_OFFS:
        limit, cells = round(float(np.quantile(results.random_results(family, task)[:, 1], 0.01)), 4), []
        for method in ("TPE", "evotune"):
            found = results.runs(method, family, task, trials=50, limit=limit)
            losses = np.array([np.where(np.array(r["expense"]) <= limit, r["loss"], np.inf) for r in found])
            cells += [np.isfinite(losses).any(axis=1).sum(), f"{median(losses.min(axis=1)):.2f}"]
        rows.append([f"{family} {task}", *cells])
    header = ["Task", "TPE: seeds that find one", "Its loss", "evotune: seeds that find one", "Its loss"]
    table("The median best feasible trial of 50, where 1% of random ones are feasible", header, rows)


def noise(results):
    rows = []
    for repeats in (0, 5):
        tasks = [
            results.runs("noisy", "LCBench", task, trials=60, repeats=repeats) for task in TASKS["LCBench"]
        ]
        pairs = [[np.array([[run["true"], run["score"]] for run in found])] for found in tasks]
        statistics = (lambda x: x[:, 0].mean(), lambda x: (x[:, 1] - x[:, 0]).mean())
        rows.append([repeats, *(interval(statistic, pairs, style=".2f") for statistic in statistics)])
    header = ["repeats", "The winner's true error", "Its score less its true error"]
    table(f"LCBench with noise of {ours.NOISE} points, 60 trials", header, rows)


def endgame(results):
    def ratio(function, dimensions, trials):
        """Geometric means over instances, then the better peer's for each task."""
        regrets = [
            [
                geometric_mean(
                    results.curves(method, "BBOB", f"{function}-{size}", trials=500)[:, trials - 1]
                )
                for method in ("evotune", "TPE", "CMA-ES")
            ]
            for size in dimensions
        ]
        return geometric_mean([mine / min(peers) for mine, *peers in regrets])

    columns = [(sizes, n) for n in (150, 500) for sizes in (*zip(BBOB_DIMENSIONS), BBOB_DIMENSIONS)]
    ratios = np.array([[ratio(function, *column) for column in columns] for function in BBOB_FUNCTIONS])
    rows = [*zip(BBOB_FUNCTIONS, ratios, strict=True), ("**All**", map(geometric_mean, ratios.T))]
    header = ["Function", *(f"{n}: {sizes[0] if len(sizes) == 1 else 'all'}" for sizes, n in columns)]
    rows = [[name, *(f"{x:.2f}" for x in cells)] for name, cells in rows]
    table("BBOB: regret over the better peer's, by trials and dimensions", header, rows)


def tabulated(results):
    rows = []
    for family in TABULATED:
        for task in TASKS[family]:
            mine, tpe = (results.curves(method, family, task, trials=100) for method in ("evotune", "TPE"))
            errors = [f"{median(curves[:, -1]):.3f}" for curves in (tpe, mine)]
            rows.append([f"{family} {task}", *errors, trials_to(mine, tpe)])
    table("Median loss after 100 trials", ["Task", "TPE", "evotune", "Trials to TPE's"], rows)


def exchange(results):
    cases = [
        ("HPOLib", "", {"trials": 100}),
        ("LCBench", "", {"trials": 100}),
        ("LCBench", " by epochs", {"epochs": EPOCH_BUDGET // 2}),
        ("LCBench", " by epochs", {"epochs": EPOCH_BUDGET // 2, "base": 10, "first_epochs": 10}),
        ("Digits", " by epochs", {"epochs": 240, "base": 3, "first_epochs": 3}),
    ]
    rows = []
    for family, unit, setting in cases:
        methods = [method + unit for method in ("no exchange", "evotune")]
        tasks = [[results.curves(m, family, task, **setting) for m in methods] for task in TASKS[family]]
        # A seed's two runs are the same until the first exchange, so they are compared as a pair.
        paired = [[without[:, -1] - mine[:, -1]] for without, mine in tasks]
        loss = np.mean([without[:, -1] for without, _ in tasks])
        rows.append([family, setting, f"{loss:.3f}", interval(np.mean, paired, style="+.3f")])
    table("The exchange", ["Benchmark", "Setting", "Mean best loss without", "Gain with it"], rows)


def against_baseline(results):
    """Against the runs that another version left in its own cache."""
    other = Results(argparse.Namespace(**vars(results.options) | {"cache": results.options.baseline}))
    cases = [(family, "evotune", "trials", (30, 60, 100)) for family in TABULATED]
    cases.append(("LCBench", "evotune by epochs", "epochs", (260, 520, EPOCH_BUDGET // 2)))
    rows = []
    for family, method, unit, marks in cases:
        setting = {unit: marks[-1]}
        tasks = [
            [r.curves(method, family, task, **setting) for r in (results, other)] for task in TASKS[family]
        ]
        rows.append([f"{family}, {marks} {unit}", *gaps(tasks, marks)])
    table("Mean best loss less the baseline's", ["Benchmark", "Early", "Midway", "At the end"], rows)


def by_epochs(results):
    options = results.options
    subprocess.run(
        [options.dehb_python, runs.__file__, options.data, options.cache, str(options.seeds)], check=True
    )
    rows = []
    for task in TASKS["LCBench"]:
        found = [results.curves(peer, "LCBench", task, epochs=EPOCH_BUDGET) for peer in PRUNING_PEERS]
        found.append(results.curves("evotune by epochs", "LCBench", task, epochs=EPOCH_BUDGET // 2))
        rows.append([task, *(f"{median(curves[:, -1]):.2f}" for curves in found)])
    table(
        f"LCBench: median error after {EPOCH_BUDGET} epochs",
        ["Task", *PRUNING_PEERS, "evotune, in half"],
        rows,
    )


def in_parallel(results):
    def speedup(one, many):
        target = median(one[:, 0, 59])
        return first_reached(one[:, 0], target, one[:, 1]) / first_reached(many[:, 0], target, many[:, 1])

    def timed(family, task, **setting):
        found = results.runs("evotune", family, task, **setting)
        return np.stack([best_so_far(found), [run["clock"] for run in found]], axis=1)

    rows = []
    for family in TABULATED:
        tasks = [
            [timed(family, t, trials=100), timed(family, t, trials=150, workers=16)] for t in TASKS[family]
        ]
        missed = sum(median(many[:, 0, -1]) > median(one[:, 0, 59]) for one, many in tasks)
        rows.append([family, interval(speedup, tasks, geometric_mean, ".1f"), missed])
    header = ["Benchmark", "Times sooner", "Tasks where they do not in 150 trials"]
    table("16 workers reach one worker's median at 60 trials", header, rows)


def long_history(results):
    rows = []
    for (family, task), metrics in [(("LCBench", "3945"), BOTH[:1]), (TRADE_OFFS[0], BOTH)]:
        problem = problems.load(family, task, results.options.data)
        # The textbook form fills the history quickly.
        filler, searcher = (
            ours.start(problem, 0, metrics=metrics, strategy=s)[0] for s in ("textbook", "screened")
        )
        times = []
        for number in range(5100):
            id, start, source = str(number), time.process_time(), filler if number < 5000 else searcher
            config = source.suggest(id)
            times.append(1000 * (time.process_time() - start))
            origin, result = source.origin(id), problem.evaluate(ours.flat(config))
            source.on_trial_complete(id, result)
            if source is filler:
                searcher.replay(id, config, origin, result)
        rows.append([family, len(metrics), *(f"{f(times[5000:]):.0f}" for f in (np.mean, np.max))])
    table(
        "CPU ms for each of 100 suggestions after 5,000 trials", ["Task", "Objectives", "Mean", "Most"], rows
    )


def draw(results):
    panels = {
        f"XGBoost {task}": {m: results.curves(m, "XGBoost", task, trials=100) for m in ("evotune", "TPE")}
        for task in TASKS["XGBoost"]
    }
    plot(results.options.images / "regret-trials.png", panels, "trials")


def main():
    parts = conditional, trade_offs, constrained, noise, endgame, tabulated, exchange, by_epochs, in_parallel
    parts = {part.__name__: part for part in (*parts, long_history)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", required=True, help="the folder that holds lcbench/ and yahpo/")
    parser.add_argument("--cache", required=True)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--gp-seeds", type=int, help="fewer seeds for GPSampler, which is slow")
    parser.add_argument("--dehb-python", default=sys.executable, help="a Python with dehb and onnxruntime")
    parser.add_argument("--only", nargs="*", choices=parts, default=list(parts))
    parser.add_argument("--baseline", help="the cache of another version, to compare with")
    parser.add_argument("--images", type=Path, help="where to draw the regret curves")
    options = parser.parse_args()
    extras = [against_baseline] * bool(options.baseline) + [draw] * bool(options.images)
    for part in [*map(parts.get, options.only), *extras]:
        part(Results(options))


if __name__ == "__main__":
    main()

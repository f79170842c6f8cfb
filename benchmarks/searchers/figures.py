"""Statistics over seeds, with bootstrap intervals. A curve array has one row a seed."""

import numpy as np

RESAMPLES = 1000


def best_so_far(runs):
    return np.minimum.accumulate([run["loss"] for run in runs], axis=1)


def median(values):
    # The lower one, so that half the seeds have really reached a median result.
    return np.quantile(values, 0.5, axis=0, method="lower")


def first_reached(curves, target, clock=None):
    """The step, or the time on `clock`, by which half the seeds have reached `target`.

    A seed that never does counts as one step past its last, or as the time of its last.
    """
    steps = (curves > target).sum(axis=1)
    if clock is None:
        return median(steps + 1)
    return median(clock[np.arange(len(clock)), np.minimum(steps, curves.shape[1] - 1)])


def hypervolumes(points, reference):
    """The area that two losses dominate below `reference`, after each point."""
    front, areas = np.empty((0, 2)), []
    for point in points:
        if (point < reference).all() and not (front <= point).all(axis=1).any():
            front = np.vstack([front[(front < point).any(axis=1)], point])
            front = front[front[:, 0].argsort()]
        areas.append(np.diff(front[:, 0], append=reference[0]) @ (reference[1] - front[:, 1]))
    return np.array(areas)


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def interval(statistic, tasks, combine=np.mean, style=".3f"):
    """`statistic` of each task's arrays, combined over tasks, and its 95% interval.

    Each method's seeds are resampled on their own.
    """
    rng = np.random.default_rng(0)

    def resampled(arrays):
        return [array[rng.integers(len(array), size=len(array))] for array in arrays]

    value = combine([statistic(*arrays) for arrays in tasks])
    draws = [combine([statistic(*resampled(arrays)) for arrays in tasks]) for _ in range(RESAMPLES)]
    low, high = np.quantile(draws, [0.025, 0.975], method="nearest")
    return f"{value:{style}} ({low:{style}} to {high:{style}})"


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def plot(path, panels, xlabel):
    """Regret curves. `panels` maps a title to each method's curves."""
    import matplotlib

    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    rows = len(panels) // 4
    figure, axes = plt.subplots(rows, 4, figsize=(12, 2.8 * rows + 0.4), layout="constrained")
    for axis, (title, methods) in zip(axes.flat, panels.items(), strict=True):
        best = min(curves.min() for curves in methods.values())
        for name, curves in methods.items():
            steps, regret = np.arange(curves.shape[1]) + 1, curves - best
            mean, error = regret.mean(axis=0), 1.96 * regret.std(axis=0, ddof=1) / np.sqrt(len(regret))
            axis.plot(steps, mean, label=name)
            axis.fill_between(steps, mean - error, mean + error, alpha=0.2, linewidth=0)
        top = max((curves[:, curves.shape[1] // 10] - best).mean() for curves in methods.values())
        axis.set(title=title, xlabel=xlabel, ylim=(0, top))
    figure.supylabel("mean regret")
    figure.legend(
        *axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=75)

"""The ensemble: its speed against the same members in Keras, and its accuracy on four classic series.

python benchmarks/ensemble.py speed --data ../shared/data
python benchmarks/ensemble.py accuracy --data ../shared/data
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from harness import SERIES, columns, evotune, header, parser, read, row
from keras_peer import cold_and_warm, in_keras, sample_of, show_speed, with_weights

# The paper's one-layer LSTM, step by step, on scaled and detrended data.
PAPER = {"airline": 0.119, "cars": 0.125, "champagne": 0.086, "Nottingham": 0.059}


def ensemble_of(data, name):
    return ["ensemble", data / "series" / SERIES[name][0], *columns(name)]


def jobs_for(series, sample):
    """Each member's first weights and batches, cut into the same phases as in evotune."""
    from evotune.service import EnsembleSpec
    from evotune.service.experiments.ensemble.inputs import design
    from evotune.trainables.ensemble import draws, training
    from evotune.trainables.ensemble.interpolation import Setting
    from evotune.trainables.ensemble.legs import lags_of
    from evotune.trainables.ensemble.workload import EnsembleWorkload

    plan, ranges = design(EnsembleSpec(data=""), series)
    legs, probe = EnsembleWorkload(series, plan, ranges, ["none"], 0).legs("none"), training.PROBE_STEPS

    def cooling(batches):
        hot = training.hot_steps(batches)
        return [(batches[:hot], 1.0), (batches[hot:], training.COOL_RATE)]

    for config in (trial["config"] for trial in sample):
        member, (first, second) = draws.untrained(config, plan), draws.batches_of(config, legs)
        yield {
            **config,
            "weights": list(member.network.split(member.weights).values()),
            "lags": lags_of(plan, Setting.parse("none"))[-member.settings.window :],
            "legs": legs,
            "probes": [first[:probe], first[probe : 2 * probe]],
            "phases": [cooling(first[2 * probe :]), cooling(second)],
            "held_out": series.values[plan.fit : plan.train, 0],
        }


def train_member(keras, job):
    """It too stops a dead member early, and it passes many epochs to one `fit`, to spare their overhead."""

    def hard(x):
        return keras.ops.clip(0.2 * x + 0.5, 0, 1)

    lags, depth = job["lags"], len(job["units"])
    layers = [
        keras.layers.LSTM(n, hard, hard, return_sequences=i < depth) for i, n in enumerate(job["units"], 1)
    ]
    model = with_weights(keras, lags.shape, [*layers, keras.layers.Dense(1, "relu")], job["weights"])
    model.compile(keras.optimizers.RMSprop(job["learning_rate"]), "mse")

    def fit(leg, batches, share=1.0):
        model.optimizer.learning_rate.assign(job["learning_rate"] * share)
        rows = batches[batches >= 0]
        windows = leg.points[rows[:, None, None] - lags]
        model.fit(windows, leg.points[rows, None], batch_size=job["batch_size"], shuffle=False, verbose=0)
        return model.get_weights()

    before, after = (fit(job["legs"][0], batches) for batches in job["probes"])
    alive, forecasts = not all(map(np.array_equal, before, after)), []
    for leg, phases in zip(job["legs"], job["phases"], strict=True):
        for phase in phases if alive else ():
            fit(leg, *phase)
        path = leg.recent
        for _ in range(leg.points_ahead):
            path = np.append(path, model.predict_on_batch(path[-lags][None]))
        forecasts.append(leg.in_target_units(path[len(leg.recent) :]))
    return float(np.mean((forecasts[0] - job["held_out"]) ** 2))


def speed(options, home):
    arguments = [
        *ensemble_of(options.data, "airline"),
        "--interpolation",
        "none",
        "--members",
        options.members,
    ]
    cold, warm, _, trials = cold_and_warm(home, *arguments)
    sample = sample_of(trials, options.sample)
    jobs = list(jobs_for(read(options.data, "airline"), sample))
    show_speed(cold, warm, trials, sample, in_keras(train_member, jobs))


def holt_winters(known, horizon):
    """An additive trend, and the season that AICc prefers on the training rows."""
    from statsmodels.tsa.holtwinters import ExponentialSmoothing

    with warnings.catch_warnings(action="ignore"):
        fits = [
            ExponentialSmoothing(known, trend="add", seasonal=season, seasonal_periods=12).fit()
            for season in ("add", "mul")
        ]
    return min(fits, key=lambda fit: fit.aicc).forecast(horizon)


def accuracy(options, home):
    from evotune.trainables.seasons import linear_trend

    errors, scaled = [], []
    for name, paper in PAPER.items():
        if (Path(home) / "runs" / name).exists():
            result = evotune(home, "best", name)[1]
        else:
            result = evotune(
                home, *ensemble_of(options.data, name), "--members", options.members, "--name", name
            )[1]
        known, truth = np.split(read(options.data, name).values[:, 0], [-result["rows"]["test"]])
        ours, unfiltered, choice = result["test"]["rmse"], result["unfiltered"]["rmse"], result["config"]
        naive = [
            result["baselines"].get(f"seasonal_naive_{how}", {}).get("rmse")
            for how in ("detrended", "divided")
        ]
        smoothing = np.sqrt(np.mean((holt_winters(known, len(truth)) - truth) ** 2))
        cells = ["" if each is None else f"{each:.4g}" for each in (ours, unfiltered, *naive, smoothing)]
        kept = f"{'+'.join(choice['measures']) or 'all'}, {result['kept']} of {result['alive']}"
        errors.append(
            [
                name,
                *cells,
                choice["interpolation"],
                kept,
                "met" if ours < min(unfiltered, naive[0]) else "missed",
            ]
        )
        whole = np.concatenate([known, truth])
        detrended = whole - linear_trend(whole)
        scaled.append([name, f"{ours / np.ptp(whole):.3f}", f"{ours / np.ptp(detrended):.3f}", paper])
    naive = ["seasonal naive, detrended", "the same, trend divided out"]
    for titles, rows in (
        (
            ["RMSE", "filtered", "unfiltered", *naive, "Holt-Winters", "interpolation", "kept", "target"],
            errors,
        ),
        (["Filtered RMSE", "over the series' range", "over its detrended range", "the paper's LSTM"], scaled),
    ):
        header(*titles)
        for cells in rows:
            row(*cells)


def main():
    options = parser(__doc__)
    options.add_argument("part", choices=["speed", "accuracy"])
    options.add_argument("--members", type=int, default=500)
    options.add_argument("--sample", type=int, default=20, help="members to time in Keras")
    options.add_argument(
        "--keep", help="accuracy: a folder that keeps the runs, and whose runs are not repeated"
    )
    options = options.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if options.part == "speed":
            speed(options, home)
        else:
            accuracy(options, options.keep or home)


if __name__ == "__main__":
    main()

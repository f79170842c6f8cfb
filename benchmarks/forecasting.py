"""Forecast accuracy, scored outside the product.

Each forecaster gets the first 80% of a series on its regular grid. It then forecasts from 200 evenly spaced
origins in the rest, from the history before each. A score is its MSE over that of repeating the last value.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SERIES, columns, evotune, header, parser, read, row, timed

ORIGINS = 200
CHRONOS_CONTEXT = 2048


def origins_and_truth(target, horizon):
    """An origin is the last row of a history. Those with a missing last value or truth are skipped."""
    first = int(len(target) * 0.8) - 1
    origins = np.unique(np.linspace(first, len(target) - horizon - 1, ORIGINS).astype(int))
    spans = target[origins[:, None] + np.arange(horizon + 1)]
    whole = np.isfinite(spans).all(axis=1)
    return origins[whole], spans[whole, 1:]


def ours(table, name, origins, budget, seed):
    from evotune.service import Client

    with tempfile.TemporaryDirectory() as home:
        table[: int(len(table) * 0.8)].to_csv(file := Path(home) / "first.csv", index=False)
        options = ["--horizon", SERIES[name][3], "--budget", budget, "--seed", seed, "--storage", home]
        seconds, best = evotune(home, "search", file, *columns(name), *options)
        model = Client(storage=home).get(best["name"]).model()
    forecasts = [model.predict(table[: origin + 1]) for origin in origins]
    return np.array([forecast[["forecast", "lower", "upper"]] for forecast in forecasts]), seconds, best


def chronos(target, origins, horizon, _):
    import torch
    from chronos import Chronos2Pipeline

    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    contexts = [
        torch.tensor(target[: origin + 1][-CHRONOS_CONTEXT:], dtype=torch.float32) for origin in origins
    ]
    _, means = pipeline.predict_quantiles(
        contexts, prediction_length=horizon, quantile_levels=[0.5], batch_size=16
    )
    return np.array([mean[0].numpy() for mean in means])


def auto_lstm(target, origins, horizon, seconds):
    """Its default space and searcher, with each trial's time capped so that several fit in the time."""
    import optuna
    from neuralforecast import NeuralForecast
    from neuralforecast.auto import AutoLSTM

    default = AutoLSTM.get_default_config(h=horizon, backend="optuna")
    trial_seconds = {"minutes": 0, "seconds": seconds / 6}
    quiet = {"enable_progress_bar": False, "logger": False, "enable_model_summary": False}

    model = AutoLSTM(
        h=horizon,
        config=lambda trial: default(trial) | {"max_time": trial_seconds} | quiet,
        backend="optuna",
        search_alg=optuna.samplers.TPESampler(seed=0),
        num_samples=100,
        # The last trial and the final fit take the rest.
        time_budget=int(seconds * 0.7),
    )
    whole = pd.DataFrame({"unique_id": 0, "ds": np.arange(len(target)), "y": pd.Series(target).ffill()})
    whole["available_mask"] = np.isfinite(target) * 1.0
    forecaster, began = NeuralForecast([model], freq=1), time.monotonic()
    cut = int(len(target) * 0.8)
    forecaster.fit(whole[:cut], val_size=cut // 10)
    print(f"AutoLSTM fitted for {time.monotonic() - began:.0f} s", file=sys.stderr)
    reach = forecaster.models[0].model.input_size + horizon
    histories = pd.concat([whole[: origin + 1][-reach:].assign(unique_id=origin) for origin in origins])
    return forecaster.predict(histories)["AutoLSTM"].to_numpy().reshape(len(origins), horizon)


PEERS = {"Chronos-2": chronos, "AutoLSTM": auto_lstm}


def peer(python, name, target, origins, horizon, seconds):
    """In the peers' own environment, since their pins clash with TensorFlow's."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "job.npz", target=target, origins=origins)
        job = json.dumps([name, folder, horizon, seconds])
        quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        timed(args=[python, Path(__file__).absolute(), "--be-peer", job], env=quiet, cwd=folder)
        return np.load(Path(folder) / "forecast.npy")


def be_peer(name, folder, horizon, seconds):
    job = np.load(Path(folder) / "job.npz")
    np.save(Path(folder) / "forecast.npy", PEERS[name](job["target"], job["origins"], horizon, seconds))


def main():
    from evotune.service.specs.base import to_seconds

    options = parser(__doc__)
    options.add_argument("--series", nargs="*", default=list(SERIES), choices=list(SERIES))
    options.add_argument("--forecasters", nargs="*", default=["evotune", *PEERS], choices=["evotune", *PEERS])
    options.add_argument("--peers-python", default=sys.executable)
    options.add_argument("--budget", default="2m")
    options.add_argument("--seed", type=int, default=0)
    options = options.parse_args()

    more = ["90% coverage", "seconds", "candidates", "exchanges"] * ("evotune" in options.forecasters)
    header("series", "horizon", "seasonal naive", *options.forecasters, *more)
    for name in options.series:
        series, horizon = read(options.data, name), SERIES[name][3]
        target = series.values[:, 0]
        table = pd.DataFrame(series.values, columns=series.layout.columns).assign(time=series.times)
        origins, truth = origins_and_truth(target, horizon)
        step = series.layout.step_seconds
        season = round(86_400 / step) if step < 86_400 else 7 if step == 86_400 else 12
        forecasts = [
            pd.Series(target).ffill().to_numpy()[origins[:, None] + np.arange(horizon) % season + 1 - season]
        ]
        more = []
        for forecaster in options.forecasters:
            if forecaster in PEERS:
                seconds = to_seconds(options.budget)
                forecasts.append(peer(options.peers_python, forecaster, target, origins, horizon, seconds))
                continue
            bounds, seconds, best = ours(table, name, origins, options.budget, options.seed)
            forecasts.append(bounds[..., 0])
            covered = np.mean((bounds[..., 1] <= truth) & (truth <= bounds[..., 2]))
            more = [f"{covered:.1%}", f"{seconds:.0f}", best["candidates"], best["exchanges"]]
            print(name, best["forecaster"], best["shares"], best["config"], file=sys.stderr)
        persistence = np.mean((truth - target[origins, None]) ** 2)
        row(name, horizon, *(f"{np.mean((truth - f) ** 2) / persistence:.4f}" for f in forecasts), *more)


if __name__ == "__main__":
    be_peer(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--be-peer"] else main()

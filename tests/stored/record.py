"""Stores a small run of every kind, finished and interrupted, and what the installed evotune says of each.

    python tests/stored/record.py tests/stored/format1.tar.xz

Run it with the release that introduces a format, and never again for that format.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from evotune.service import Client, EnsembleSpec, OptimizerBenchmarkSpec, SearchSpec, TuneSpec
from evotune.service.examples.pond import simulate_pond

CODE = """\
import time


def dome(config):
    time.sleep(0.1)
    return {"height": -((config["x"] - 1) ** 2) - config["shape"]["layers"], "width": 2.0}


def dataset():
    import numpy as np

    x = np.random.default_rng(0).normal(size=(96, 3)).astype("float32")
    y = x @ np.array([1.0, -2.0, 0.5], "float32")
    return (x[:64], y[:64]), (x[64:], y[64:])


def build(config):
    import keras

    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(config["rate"]), "mse")
    return model
"""
POND = {"data": "pond.csv", "target": "oxygen", "features": "temperature"}
SMALL = {"population": 4, "nadam": 1, "exchange_every": 1}
SPECS = {
    "search": SearchSpec(
        **POND, **SMALL, horizon=4, trials=4, epochs=6, lookback=6, space={"units": 4, "inputs": "target"}
    ),
    "paper": SearchSpec(**POND, **SMALL, preset="paper", trials=12, epochs=20, space={"units": 4}),
    "ensemble": EnsembleSpec(
        **POND, rows=400, members=12, layers=1, units=4, interpolation=["none", "linear:1"]
    ),
    "optimizers": OptimizerBenchmarkSpec(**POND, optimizers=["sgd", "adam"], units=4, epochs=30, seeds=2),
    "function": TuneSpec(
        **SMALL,
        function="objectives.py:dome",
        space={
            "x": {"low": -3.0, "high": 3.0},
            "shape": {"layers": {"low": 1, "high": 3}},
            "c": ["a", "b"],
        },
        metric="height",
        mode="max",
        trials=20,
    ),
    "keras": TuneSpec(
        **SMALL,
        builder="objectives.py:build",
        dataset="objectives.py:dataset",
        space={"rate": {"low": 1e-3, "high": 0.5, "log": True}},
        epochs=3,
        trials=8,
    ),
}


def answers(run):
    found = {"status": run.status(), "best": run.best(), "exchanges": run.exchanges()}
    found["candidates"] = [vars(candidate) for candidate in run.candidates()]
    if run.read("model.npz"):
        found["forecast"] = json.loads(run.model().predict("pond.csv").to_json(date_format="iso"))
    return found


def main():
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("objectives.py").write_text(CODE)
        simulate_pond()[:900].to_csv("pond.csv", index=False)
        client, recorded = Client(storage="runs"), {}
        for kind, spec in SPECS.items():
            for ending in ("finished", "interrupted"):
                run = client.submit(spec.model_copy(update={"name": f"{kind}-{ending}", "slots": 1}))
                if ending == "interrupted":
                    while sum(candidate.status == "finished" for candidate in run.candidates()) < 2:
                        time.sleep(0.02)
                    os.kill(run.status().pid, 2)
                list(run.logs(follow=True))
                assert run.status().status == ending, run.status()
                recorded[run.name] = answers(run)
        Path("answers.json").write_text(json.dumps(recorded))
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar")


if __name__ == "__main__":
    main()

"""Users' code for the tests. `Probe` in conftest.py reads what it leaves."""

import json
import os
import time
from pathlib import Path

import ray


def _sign(register, config):
    call = {
        "point": [config["x"], config["y"]],
        "pid": os.getpid(),
        "node": ray.get_runtime_context().get_node_id(),
        "gpus": [int(gpu) for gpu in ray.get_gpu_ids()],
        "visible": os.environ.get("CUDA_VISIBLE_DEVICES"),
        "home": str(Path.home()),
    }
    with register.open("a") as file:
        file.write(json.dumps(call) + "\n")


def _calls_before_gate(folder):
    try:
        return int((folder / "gate").read_text() or 0)
    except FileNotFoundError:
        return float("inf")


def bowl(config):
    folder = Path(config["folder"])
    _sign(folder / "calls", config)
    position = (folder / "calls").read_text().count("\n")
    if position > _calls_before_gate(folder):
        _sign(folder / "held", config)
        while position > _calls_before_gate(folder):
            time.sleep(0.05)
    return (config["x"] - 1) ** 2 + config["y"] ** 2


def rough_dome(config):
    """To be maximised, with a strip that raises and one that diverges."""
    if config["x"] < -2:
        raise ValueError("x is too low")
    return {"height": float("nan") if config["y"] > 2 else -bowl(config), "note": "not a number"}


def broken(config):
    return Path("missing.csv").read_text()


def crashing(config):
    print(f"in a {config['mood']} mood")
    if config["mood"] == "fatal":
        os._exit(1)
    while config["mood"] == "stuck":
        time.sleep(1)
    return bowl(config)


LEAKED = []


def leaking(config):
    """Has room for two calls."""
    LEAKED.append(config)
    if len(LEAKED) > 2:
        raise MemoryError
    return bowl(config)


def chatty(config):
    """Prints 20 MB in one line, and gives the size of its log once that has shrunk."""
    os.write(1, b"x" * 20_000_000)
    for _ in range(300):
        if (size := os.fstat(1).st_size) < 20_000_000:
            break
        time.sleep(0.1)
    return size


def dataset():
    import numpy as np

    x = np.random.default_rng(0).normal(size=(96, 3)).astype("float32")
    y = x @ np.array([1.0, -2.0, 0.5], "float32")
    return (x[:64], y[:64]), (x[64:], y[64:])


def build(config):
    from tensorflow import keras
    from tensorflow.keras.layers import Dense

    model = keras.Sequential([Dense(1)])
    model.compile(keras.optimizers.Adam(config["rate"]), "mse")
    return model

"""The paper preset's candidates in evotune, against the same configs in Keras on Ray Tune."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import SERIES, columns, evotune, header, parser, read, row, timed

EPOCHS, LOOKBACK, BATCH = 10, 24, 32


def save_windows(series, path):
    """The very windows that evotune trains and validates on, as Keras wants them."""
    from evotune.trainables.forecaster.plan import Plan
    from evotune.trainables.forecaster.trainer import Trainer

    (fold,) = Trainer(Plan.of(series, 1, LOOKBACK, paper=True), 100).folds
    inputs, target = (part.numpy() for part in fold.windows[0])
    arrays = {"span": fold.design.arrays["span"][0]}
    for name, origins in (("train", fold.training_set.rows), ("valid", fold.origins)):
        arrays[f"x_{name}"] = inputs[origins[:, None] + np.arange(1 - LOOKBACK, 1)]
        arrays[f"y_{name}"] = target[origins + 1, None]
    np.savez(path, **arrays)
    return len(fold.training_set.rows), inputs.shape[1]


def run_keras(folder, expert):
    from evotune.service import embedded_ray
    from ray import tune

    def trainable(config, data):
        import keras
        import tensorflow as tf

        options, rows = {}, len(data["x_train"])
        if expert:
            if not tf.config.threading.get_intra_op_parallelism_threads():
                tf.config.threading.set_intra_op_parallelism_threads(1)
                tf.config.threading.set_inter_op_parallelism_threads(1)
            # Whole batches, since a ragged last one would be compiled again.
            rows -= rows % BATCH
            options = {"jit_compile": True, "steps_per_execution": rows // BATCH}
        layers = [
            keras.Input(data["x_train"].shape[1:]),
            keras.layers.LSTM(config["units"]),
            keras.layers.Dense(1),
        ]
        model = keras.Sequential(layers)
        model.compile(keras.optimizers.Nadam(config["learning_rate"], epsilon=1e-8), "mse", **options)
        model.fit(data["x_train"][:rows], data["y_train"][:rows], batch_size=BATCH, epochs=EPOCHS, verbose=0)
        if expert:
            # A direct call, since `evaluate` would compile a program for one use.
            loss = float(np.mean((model(data["x_valid"]).numpy() - data["y_valid"]) ** 2))
        else:
            loss = model.evaluate(data["x_valid"], data["y_valid"], len(data["x_valid"]), verbose=0)
        tune.report({"loss": loss * float(data["span"]) ** 2})

    configs = json.loads((folder / "configs.json").read_text())
    with embedded_ray():
        results = tune.Tuner(
            tune.with_parameters(trainable, data=dict(np.load(folder / "windows.npz"))),
            param_space={"units": tune.randint(10, 101), "learning_rate": tune.loguniform(1e-4, 1e-2)},
            tune_config=tune.TuneConfig(
                search_alg=tune.search.BasicVariantGenerator(points_to_evaluate=configs),
                num_samples=len(configs),
                reuse_actors=expert,
            ),
            run_config=tune.RunConfig(storage_path=str(folder / "tune"), verbose=0),
        ).fit()
    losses = [result.metrics["loss"] for result in results]
    assert len(losses) == len(configs)
    (folder / "losses.json").write_text(json.dumps(losses))


def peak_gflops():
    """One core's rate on a large float32 matrix product."""
    code = (
        "import numpy, timeit; a = numpy.ones((2048, 2048), 'f');"
        "print(2 * 2048**3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=8)) / 1e9)"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    return float(timed(args=[sys.executable, "-c", code], env=environment | {"OPENBLAS_NUM_THREADS": "1"})[1])


def main():
    options = parser(__doc__)
    options.add_argument("--trials", type=int, default=40)
    options.add_argument("--peers", nargs="*", default=["expert", "stock"])
    options.add_argument("--be-peer", nargs=2, help="internal: the peer to run, and its folder")
    options = options.parse_args()
    if options.be_peer:
        return run_keras(Path(options.be_peer[1]), options.be_peer[0] == "expert")

    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        search = ["search", options.data / "series" / SERIES["Lynchburg"][0], *columns("Lynchburg")]
        search += ["--preset", "paper", "--trials", options.trials]
        cold, _ = evotune(folder, *search, "--name", "cold")
        warm, _ = evotune(folder, *search, "--name", "warm")
        trials = evotune(folder, "trials", "cold")[1]
        (folder / "configs.json").write_text(json.dumps([trial["config"] for trial in trials]))
        windows, inputs = save_windows(read(options.data, "Lynchburg"), folder / "windows.npz")
        # A Nadam member has trained longer than its twin in Keras, so the losses of those are not compared.
        fresh = [index for index, trial in enumerate(trials) if trial["epochs"] == EPOCHS]

        def show(name, seconds, losses):
            median = np.median([losses[index] for index in fresh])
            row(name, f"{seconds:.1f}", f"{seconds / cold:.1f}×", f"{seconds / warm:.1f}×", f"{median:.4f}")

        header("", "seconds", "over the first search", "over a later one", "median validation MSE")
        show("evotune, first search", cold, [trial["loss"] for trial in trials])
        show("evotune, later search", warm, [trial["loss"] for trial in trials])
        for peer in options.peers:
            seconds, _ = timed(
                args=[sys.executable, __file__, "--data", options.data, "--be-peer", peer, folder]
            )
            show(f"Keras, {peer}", seconds, json.loads((folder / "losses.json").read_text()))

        # Forward, the gradient of the state and that of the weights, at each candidate's true width.
        units = np.array([trial["config"]["units"] for trial in trials])
        flops = np.sum(8 * units * (3 * units + 2 * (inputs + 1))) * LOOKBACK * windows * EPOCHS
        rate, peak = (
            flops / sum(trial["seconds"] for trial in evotune(folder, "trials", "warm")[1]) / 1e9,
            peak_gflops(),
        )
        print(f"\nWhile training: {rate:.0f} GFLOP/s a core, {rate / peak:.0%} of a peak of {peak:.0f}.")
        print(f"The arithmetic alone at that peak would take {flops / peak / 1e9 / os.cpu_count():.1f} s.")
    return None


if __name__ == "__main__":
    main()

"""Times a sample of jobs in Keras on Ray Tune, with actors reused and one thread each."""

import os
import sys
import tempfile
import time
from contextlib import redirect_stdout

import numpy as np
from harness import evotune, header, row


def sample_of(trials, count):
    return [trials[index] for index in np.random.default_rng(0).permutation(len(trials))[:count]]


def cold_and_warm(home, *arguments):
    """Seconds with an empty cache of compiled programs and with a full one, the result, and its trials."""
    cold, result = evotune(home, *arguments, "--name", "cold")
    warm, _ = evotune(home, *arguments, "--name", "warm")
    return cold, warm, result, evotune(home, "trials", "cold")[1]


def in_keras(train, jobs):
    """The wall-clock seconds, and each job's own seconds and loss. `train(keras, job)` returns the loss."""
    from evotune.service import embedded_ray
    from ray import tune

    def trainable(config, jobs):
        import keras
        import tensorflow as tf

        if not tf.config.threading.get_intra_op_parallelism_threads():
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)
        began = time.perf_counter()
        loss = train(keras, jobs[config["job"]])
        tune.report({"loss": loss, "seconds": time.perf_counter() - began})

    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr), embedded_ray():
        results = tune.Tuner(
            tune.with_parameters(trainable, jobs=jobs),
            param_space={"job": tune.grid_search(range(len(jobs)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
    ordered = sorted(results, key=lambda result: result.config["job"])
    seconds, losses = np.transpose([[each.metrics["seconds"], each.metrics["loss"]] for each in ordered])
    return time.perf_counter() - began, seconds, losses


def show_speed(cold, warm, trials, sample, timed):
    """Only the jobs' own time is scaled up to all the trials, so Keras's start-up counts once."""
    wall, seconds, losses = timed
    whole = wall + seconds.mean() * (len(trials) - len(sample)) / os.cpu_count()
    header("", "seconds", "times faster than Keras")
    row(f"Keras on Ray Tune, from a random {len(sample)} of the {len(trials)}", f"{whole:.0f}", "")
    row("evotune, first run", f"{cold:.1f}", f"{whole / cold:.1f}×")
    row("evotune, later run", f"{warm:.1f}", f"{whole / warm:.1f}×")
    ours = np.array([trial["loss"] for trial in sample], float)
    print(
        f"\nKeras took {wall:.0f} s for the sample, {seconds.min():.1f}–{seconds.max():.1f} s each. "
        f"Its losses differ from evotune's by {np.nanmedian(np.abs(losses / ours - 1)):.2%} at the median."
    )


def with_weights(keras, shape, layers, weights):
    """A Keras model that starts from evotune's first weights."""
    model = keras.Sequential([keras.Input(shape), *layers])
    model.set_weights([part.reshape(own.shape) for part, own in zip(weights, model.weights, strict=True)])
    return model

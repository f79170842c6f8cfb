import keras
import numpy as np
import pytest
from evotune.service.experiments.base import Allowance
from evotune.trainables.archive import unpack
from evotune.trainables.ensemble import draws, training
from evotune.trainables.ensemble.interpolation import Setting
from evotune.trainables.ensemble.legs import lags_of
from evotune.trainables.work import Task


def test_members_stacked_for_a_gpu_end_as_they_do_alone(ensemble, sales, done):
    stacked = ensemble(sales).attempt(gpu_memory=2**30)
    assert [len(cohort.candidates) for cohort in stacked.cohorts] == [24, 0]
    assert stacked.losses == pytest.approx(done.losses, rel=0.02)
    assert {c.id: c.details for c in stacked.candidates} == {c.id: c.details for c in done.candidates}


def test_cohorts_shrink_with_the_gpus_memory(ensemble, sales):
    run = ensemble(sales, members=500)
    experiment = run.open().experiment
    small, larger, whole = (len(experiment.next_ids(Allowance(None, None, 1, 2**n))) for n in (23, 25, 32))
    assert 1 < small < larger < whole == 1000


def test_a_member_is_the_published_network_in_keras(fractal):
    workload = fractal[1].workload
    config = next(
        c.config for c in fractal[1].candidates if c.config["layers"] == 2 and c.details["state"] == "alive"
    )
    config = config | {"epochs": 16}
    (outcome,) = workload.run([Task("twin", config)])
    ours, member = unpack(outcome.artifact)[1], draws.untrained(config, workload.plan)
    legs, lags = (
        workload.legs("fractal:1"),
        lags_of(workload.plan, Setting("fractal", 1))[-member.settings.window :],
    )

    hard = lambda x: keras.ops.clip(0.2 * x + 0.5, 0, 1)  # noqa: E731
    lower, upper = config["units"]
    layers = [
        keras.layers.LSTM(lower, hard, hard, return_sequences=True),
        keras.layers.LSTM(upper, hard, hard),
    ]
    model = keras.Sequential([keras.Input(lags.shape), *layers, keras.layers.Dense(1, "relu")])
    parts = member.network.split(member.weights)
    assert not any(part.any() for name, part in parts.items() if "bias" in name)
    model.set_weights(
        [part.reshape(own.shape) for part, own in zip(parts.values(), model.weights, strict=True)]
    )
    model.compile(keras.optimizers.RMSprop(), "mse")

    probes = (2 * training.PROBE_STEPS, 0)
    for leg, batches, probe, name in zip(
        legs, draws.batches_of(config, legs), probes, ("held_out", "test"), strict=True
    ):
        for step, batch in enumerate(batches):
            hot = step < probe + training.hot_steps(batches[probe:])
            model.optimizer.learning_rate.assign(0.01 if hot else 0.001)
            rows = batch[batch >= 0]
            model.train_on_batch(leg.points[rows[:, None, None] - lags], leg.points[rows, None])
        path = leg.recent
        for _ in range(2 * leg.horizon):
            path = np.append(path, model.predict_on_batch(path[-lags][None]))
        np.testing.assert_allclose(ours[name], leg.in_target_units(path[len(leg.recent) + 1 :: 2]), atol=0.02)
    np.testing.assert_allclose(
        ours["weights"], np.concatenate([w.ravel() for w in model.get_weights()]), atol=2e-3
    )


def test_default_draws_cover_the_stated_ranges(ensemble, sales):
    run = ensemble(sales, layers="1-5", units="4-32", epochs=None)
    experiment = run.open().experiment
    configs = [experiment.ranges.draw(experiment.plan, "none", 0, number) for number in range(500)]
    assert {config["layers"] for config in configs} == {1, 2, 3, 4, 5}
    assert {width for config in configs for width in config["units"]} == set(range(4, 33))
    assert {config["window"] for config in configs} == {12, 24}
    steps = [config["epochs"] * (63 - config["window"]) / 16 for config in configs]
    assert 395 < min(steps) < 450 and 1550 < max(steps) < 1605

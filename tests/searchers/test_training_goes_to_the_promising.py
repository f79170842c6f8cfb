import math

import numpy as np
import pytest
from evotune.searchers import Training
from evotune.searchers.core.fidelity import observe
from evotune.searchers.core.lineage import Lineage
from ray import tune

SQUARE = {"x": tune.uniform(0, 1), "y": tune.uniform(0, 1)}


@pytest.mark.parametrize(
    ("training", "totals"),
    [
        (Training(10, max_epochs=25), [10, 20, 25]),
        (Training(52, 2, 52), [2, 6, 18, 52]),
        (Training(10, 8, 20), [8, 10, 20]),
    ],
)
def test_legs_end_at_the_rungs_and_then_at_multiples_of_the_base(training, totals):
    assert [training.rungs[0], *map(training.after, totals)] == [*totals, None]


@pytest.mark.parametrize("workers", [1, 6])
@pytest.mark.parametrize(
    "options", [{"training": Training(9, 1, 27)}, {"training": Training(3), "strategy": "textbook"}]
)
def test_a_parent_has_the_same_settings_and_was_never_released(search, options, workers):
    run, released = search(**options), set()
    for _ in range(130):
        run.run(1, workers)
        held = run.searcher.continuable()
        assert len(held) <= 36 + workers
        assert not held & released
        released |= set(run.losses) - held
        assert not {run.configs[id]["parent"] for id in run.running()} & released
    children = {id: config["parent"] for id, config in run.configs.items() if config["parent"]}
    assert len(children) > 15
    for child, parent in children.items():
        assert run.settings(child) == run.settings(parent)
        assert run.configs[child]["epochs"] == options["training"].after(run.configs[parent]["epochs"])


def test_hopeless_candidates_stop_early_and_the_best_goes_all_the_way(search):
    run = search(training=Training(9, 1, 18)).run(90)
    quality = {id: run.objective(run.settings(id)) for id in run.configs}
    assert max(quality[id] for id, config in run.configs.items() if config["epochs"] >= 9) < 1.5
    assert sum(loss > 1.5 for loss in quality.values()) > 3
    best = min(run.losses, key=run.losses.get)
    assert run.configs[best]["epochs"] == 18
    assert quality[best] < 0.01


def test_slow_starters_are_found(search):
    def loss(config):
        # After one epoch the best x is 0.9, and after 27 it is near 0.4.
        return (
            (config["x"] - 0.4 - 0.5 / config["epochs"]) ** 2
            + (config["y"] - 0.5) ** 2
            + 1 / config["epochs"]
        )

    run = search(SQUARE, loss, training=Training(27, 1, 27)).run(100)
    assert run.configs[min(run.losses, key=run.losses.get)]["x"] == pytest.approx(0.42, abs=0.1)


def test_stopped_trials_are_judged_at_equal_training():
    def lineage(losses):
        return Lineage((), np.zeros(1), losses, epochs=max(losses))

    went_on, stopped_ahead, stopped_behind = lineage({1: 5.0, 9: 1.0}), lineage({1: 4.0}), lineage({1: 6.0})
    early, late, ahead, behind = observe([went_on, stopped_ahead, stopped_behind], [1, 9], 10).targets
    assert ahead < early == pytest.approx(late)
    assert late < behind
    assert stopped_ahead.beats(went_on, 9)
    assert not stopped_behind.beats(went_on, 9)


@pytest.mark.parametrize("key", ["cost", "seconds", "time_total_s"])
def test_of_equally_good_configs_cheap_ones_are_preferred(search, key):
    def mean_y(sign):
        def result(config):
            loss = math.sin(9 * config["x"]) + 1 / config["epochs"]
            return {"loss": loss, key: config["epochs"] * 30 ** (sign * config["y"])}

        return np.mean(
            [config["y"] for config in search(SQUARE, result, training=Training(9, 3)).run(45).fresh()]
        )

    assert mean_y(1) < mean_y(-1) - 0.2


@pytest.mark.parametrize(
    ("training", "cost"), [(Training(9, 1), {"cost": 2.0}), (Training(9), {}), (None, {})]
)
def test_the_clock_changes_nothing_given_a_cost_or_without_early_stopping(search, training, cost):
    rng = np.random.default_rng(0)

    def result(config):
        return {
            "loss": config["x"] + config["y"],
            "seconds": rng.random(),
            "time_total_s": rng.random(),
        } | cost

    first, second = (search(SQUARE, result, training=training).run(25).configs for _ in range(2))
    assert first == second


@pytest.mark.parametrize("strategy", ["textbook", "screened"])
def test_nadam_alone_trains_its_members_on(search, strategy):
    run = search(strategy=strategy, population=0, training=Training(10)).run(15)
    assert [config["epochs"] for config in run.configs.values()] == [10] * 5 + [20] * 5 + [30] * 5
    assert run.exchange.exchanges == []
    assert [bool(run.start()) for _ in range(6)] == [True] * 5 + [False]
    assert run.searcher.suggest("waits") is None


def test_members_that_cannot_continue_take_small_steps(search):
    run = search(SQUARE, lambda config: 1.0, strategy="textbook", population=0).run(10)
    points = np.array([list(config.values()) for config in run.configs.values()])
    assert 0 < np.abs(points[5:] - points[:5]).max() < 0.35


def test_a_diverged_member_starts_afresh(search):
    run = search(strategy="textbook", population=0, nadam=1, training=Training(10))
    for loss in (1.0, math.nan, 5.0, 4.0):
        run.finish(run.start(), loss)
    assert [config["parent"] for config in run.configs.values()] == [None, "t0", None, "t2"]

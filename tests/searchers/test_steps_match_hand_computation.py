from itertools import permutations

import numpy as np
import pytest
from evotune.searchers import Training
from evotune.searchers.core import operators
from ray import tune

LINE = {"x": tune.uniform(0, 1)}


def members(run, population):
    return [values[0] for values in run.searcher.get_state()["evolution"]["members"][population]]


def test_mutation_adds_a_weighted_difference():
    mutant = operators.mutate(np.array([0.5, 0.2]), np.array([0.9, 0.1]), np.array([0.3, 0.3]), 0.5)
    assert mutant == pytest.approx([0.8, 0.1])


def test_crossover_mixes_and_stops_halfway_to_a_bound():
    target, mutant = np.array([0.1, 0.2, 0.4, 0.6]), np.array([0.9, 0.8, -0.3, 1.5])
    child = operators.cross(target, mutant, np.array([False, True, True, True]))
    assert child == pytest.approx([0.1, 0.8, 0.2, 0.8])


def test_crossover_takes_its_rate_and_always_one_coordinate():
    rng = np.random.default_rng(0)
    assert (operators.binomial(rng, (50, 4), 0).sum(axis=1) == 1).all()
    assert operators.binomial(rng, (5000, 4), 0.7).mean() == pytest.approx(0.25 + 0.75 * 0.7, abs=0.01)


@pytest.fixture
def four_members(search):
    """A DE population at 0.5, 0.4, 0.6 and 0.72, each with its position as its loss."""
    points = [{"x": x} for x in (0.5, 0.4, 0.6, 0.72)]
    options = {"strategy": "textbook", "population": 4, "nadam": 0, "points_to_evaluate": points}
    return lambda seed=0: search(LINE, lambda config: config["x"], seed=seed, **options).run(4)


def test_a_challenger_comes_from_three_other_members(four_members):
    runs = [four_members(seed) for seed in range(40)]
    challengers = {round(run.configs[run.start()]["x"], 9) for run in runs}
    assert challengers == {0.34, 0.46, 0.44, 0.76, 0.62, 0.82}
    assert challengers == {round(a + (b - c) / 2, 9) for a, b, c in permutations([0.4, 0.6, 0.72])}


def test_a_challenger_replaces_its_own_target_only_if_it_is_better(four_members):
    run = four_members()
    winner, loser = run.start(), run.start()
    run.finish(loser, 0.41)  # Better than three members, but not than its target.
    run.finish(winner, 0.49)
    assert members(run, "de") == [run.configs[winner]["x"], 0.4, 0.6, 0.72]


@pytest.fixture
def two_generations(search):
    """Four DE and two Nadam members, one candidate short of an exchange. No challenger has won."""
    run = search(LINE, strategy="textbook", population=4, nadam=2, training=Training(10))
    nadam, de = [0.8, 0.9], [0.5, 0.3, 0.7, 0.6]
    for loss in [*nadam, *de, 2, 2, 2, 2, 0.2]:
        run.finish(run.start(), loss)
    return run


def test_an_exchange_swaps_each_best_for_the_other_worst(two_generations):
    run = two_generations
    assert run.exchange.exchanges == []
    run.finish(run.start(), 0.4)
    x = [config["x"] for config in run.configs.values()]
    assert run.exchange.exchanges == [
        {
            "generation": 2,
            "to_nadam": {"id": "t3", "loss": 0.3, "epochs": 10, "values": [x[3]], "slot": 1}
            | {"replaced": {"id": "t11", "loss": 0.4, "epochs": 20}},
            # It reached 0.2, but enters DE with its loss at the base ten epochs.
            "to_de": {"id": "t10", "loss": 0.8, "epochs": 10, "values": [x[0]], "slot": 2}
            | {"replaced": {"id": "t4", "loss": 0.7, "epochs": 10}},
        }
    ]
    assert run.journal[-1] == run.exchange.exchanges[0]
    assert members(run, "de") == [x[2], x[3], x[0], x[5]]
    assert members(run, "nadam") == [x[0], x[3]]


def test_weights_travel_and_a_long_trained_immigrant_can_be_beaten(two_generations):
    run = two_generations
    for loss in [0.4, 2, 2, 0.75, 2]:
        run.finish(run.start(), loss)
    assert members(run, "de")[2] == run.configs["t14"]["x"]
    legs = [run.configs[run.start()] for _ in range(2)]
    assert [(leg["parent"], leg["epochs"]) for leg in legs] == [("t10", 30), ("t3", 20)]


def test_a_member_replaced_while_it_trains_does_not_come_back(search):
    run = search(LINE, strategy="textbook", population=4, nadam=1, training=Training(10))
    for loss in [0.1, 0.5, 0.3, 0.7, 0.6, 2, 2, 2, 2]:
        run.finish(run.start(), loss)
    member, other = run.start(), run.start()
    run.finish(other, 2)
    run.finish(member, 0.05)
    assert members(run, "nadam") == [run.configs["t2"]["x"]]


def test_exchanges_fall_due_by_finished_candidates(search):
    run = search(strategy="textbook", steps=2).run(69, workers=30)
    assert run.exchange.exchanges == []
    assert [record["generation"] for record in run.run(71, workers=30).exchange.exchanges] == [2, 4]

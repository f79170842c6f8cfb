import json

import numpy as np
import pytest
from evotune.searchers.core.distribution import Distribution
from evotune.searchers.core.space import Dimension, Space
from ray import tune

CUBE = {name: tune.uniform(0, 1) for name in "abcd"}
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]


def valley(config):
    """Narrow, oblique and with a sharp floor, which a smooth surrogate cannot resolve."""
    offset = ROTATION @ (np.array([config[name] for name in CUBE]) - 0.3)
    return float(np.linalg.norm(offset * [1, 2, 4, 8]))


def refinement(run):
    return run.searcher.get_state()["evolution"]["refinement"]


def test_the_distribution_learns_an_oblique_valley():
    distribution = Distribution.around(Space([Dimension(0, 1)] * 4), np.full(4, 0.6))
    rng = np.random.default_rng(0)
    for _ in range(60):
        points = distribution.sample(rng, np.zeros((distribution.batch_size, 4)))
        distribution.update(np.array(sorted(points, key=lambda x: valley(dict(zip(CUBE, x, strict=True))))))
    assert distribution.mean == pytest.approx(0.3, abs=1e-3)
    spreads = np.diag(ROTATION @ distribution.shape @ ROTATION.T)
    assert spreads[0] > 8 * spreads[3]


def test_the_search_keeps_improving_past_the_surrogates_memory(search):
    losses = list(search(CUBE, valley).run(300).losses.values())
    assert min(losses) < min(losses[:200]) / 5
    assert min(losses) < 2e-3


def test_the_exchange_starts_a_refinement_at_des_best(search):
    run = search(CUBE, valley).run(35)
    for _ in range(5):
        run.finish(run.start(), 9.0)
    best = run.configs[min(run.losses, key=run.losses.get)]
    assert refinement(run)["distribution"]["mean"] == pytest.approx(list(best.values()))


@pytest.mark.parametrize(("records", "expected"), [(True, range(5, 6)), (False, range(15, 19))])
def test_the_refinement_gets_the_trials_when_de_sets_no_records(search, records, expected):
    run = search(CUBE, valley).run(40)
    for number in range(60):
        id = run.start()
        run.finish(id, -1.0 - number if records and run.origins[id]["population"] == "de" else 9.0 + number)
    assert [origin["population"] for origin in run.origins.values()][-20:].count("nadam") in expected


def test_a_finished_refinement_makes_way_for_one_elsewhere(search):
    run = search({"x": tune.uniform(0, 1)}, lambda c: min((c["x"] - 0.2) ** 2, (c["x"] - 0.8) ** 2 + 0.01))
    run.run(160)
    state = run.searcher.get_state()["evolution"]
    assert state["refined"] == [pytest.approx((0.2,), abs=1e-3)]
    assert state["refinement"]["best"] == pytest.approx((0.8,), abs=0.05)


def test_a_refinement_keeps_to_a_constraint_and_moves_only_active_coordinates(search):
    space = {"model": tune.choice([CUBE, {"e": tune.uniform(0, 1)}])}

    def result(config):
        model = config["model"]
        return {"loss": sum(model.values()), "a": model["a"]} if "a" in model else {"loss": 5, "a": 1}

    run = search(space, result, constraints={"a": {"low": 0.5}}).run(100)
    assert refinement(run)["distribution"]["free"] == [1, 2, 3, 4]
    assert 0.5 <= run.searcher.best().scores["loss"] < 0.53


def test_a_refinement_survives_saving_and_replay(search):
    original = search(CUBE, valley).run(75, workers=3)
    replayed, copy = search(CUBE, valley).replay(original.journal), search(CUBE, valley, seed=1)
    assert refinement(replayed)["distribution"]["mean"] == refinement(original)["distribution"]["mean"]
    copy.searcher.set_state(json.loads(json.dumps(original.searcher.get_state())))
    copy.configs, copy.origins, copy.losses = map(dict, (original.configs, original.origins, original.losses))
    assert copy.run(20, workers=3).configs == original.run(20, workers=3).configs

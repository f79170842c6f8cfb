import numpy as np
import pytest
from evotune.searchers.core import acquisition, surrogate
from ray import tune
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

CUBE = {name: tune.uniform(0, 1) for name in "abcde"}


def distance(config):
    return sum((value - 0.3) ** 2 for value in config.values())


@pytest.mark.parametrize("workers", [1, 8])
def test_it_beats_the_textbook_form_under_noise(search, workers):
    def best(strategy, seed):
        rng = np.random.default_rng(seed)
        run = search(CUBE, lambda c: distance(c) + rng.normal(0, 0.01), strategy=strategy, seed=seed)
        losses = run.run(45, workers).losses
        return distance(run.configs[min(losses, key=losses.get)])

    screened, textbook = (np.median([best(s, seed) for seed in range(5)]) for s in ("screened", "textbook"))
    assert screened < textbook / 3


def test_evaluated_points_guide_the_first_suggestions(search):
    run = search(CUBE, distance)
    for point in np.random.default_rng(0).random((400, 5)):
        config = dict(zip(CUBE, point, strict=True))
        run.searcher.add_evaluated_point(config, distance(config))
    assert max(run.run(3).losses.values()) < 0.05


def test_running_trials_push_suggestions_apart(search):
    run = search(CUBE, distance, nadam=0).run(12)
    points = np.array([list(run.configs[run.start()].values()) for _ in range(6)])
    gaps = np.linalg.norm(points[:, None] - points, axis=2)
    assert gaps[np.triu_indices(6, 1)].min() > 0.05


def test_the_surrogate_matches_scikit_learn():
    rng = np.random.default_rng(0)
    known, asked, lengths = rng.random((20, 2)), rng.random((5, 2)), np.array([0.3, 2.0])
    targets = np.sin(5 * known[:, 0])
    model = surrogate.Surrogate(
        known, np.arange(2), targets, known[:0], np.log([*lengths, 1, 1.5, 0.01]).tolist(), trending=False
    )
    level = model.predict(np.full((1, 2), 1e3))[0]
    reference = GaussianProcessRegressor(1.5 * Matern(lengths, nu=2.5), alpha=0.01, optimizer=None)
    mean, spread = reference.fit(known, targets - level).predict(asked, return_std=True)
    np.testing.assert_allclose(model.predict(asked), [mean + level, spread], atol=1e-4)


def test_fitting_finds_the_input_that_matters_and_the_noise():
    rng = np.random.default_rng(0)
    known = rng.random((80, 2))
    targets = np.sin(8 * known[:, 0]) + rng.normal(0, 0.3, 80)
    matters, idle, _, _, noise = np.exp(
        surrogate.fit_kernel(known, np.arange(2), targets, [], 40, trending=False)
    )
    assert idle > 5 * matters
    assert np.sqrt(noise) == pytest.approx(0.3, rel=0.25)


def test_trends_carry_each_inputs_effect_into_an_unseen_corner():
    known = np.random.default_rng(0).random((40, 6))
    known, corner = known[known.sum(axis=1) < 3.5], np.ones((1, 6))

    def miss(trending):
        targets = ((known - 0.3) ** 2).sum(axis=1)
        fit = surrogate.fit_kernel(known, np.arange(6), targets, [], 20, trending)
        model = surrogate.Surrogate(known, np.arange(6), targets, known[:0], fit, trending)
        return abs(model.predict(corner)[0][0] - 6 * 0.7**2)

    assert miss(trending=True) < miss(trending=False) / 3


def test_expected_improvement_has_its_known_values_and_never_underflows():
    values = acquisition.log_improvement(0.0, np.array([0.0, -2.0, 100.0, 200.0]), np.full(4, 2.0))
    assert np.exp(values[:2]) == pytest.approx([2 * 0.398942, 2 * (0.841345 + 0.241971)], rel=1e-5)
    assert -np.inf < values[3] < values[2]

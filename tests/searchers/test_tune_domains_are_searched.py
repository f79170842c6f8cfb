import subprocess
import sys

import numpy as np
import pytest
from evotune.searchers import DifferentialEvolution, EliteExchange, Training
from ray import tune
from ray.tune.search import ConcurrencyLimiter
from ray.tune.search.sample import Float

LINE = {"x": tune.uniform(0, 1)}


def draws(search, domain, count):
    """Values of `domain` from the random start of a large population."""
    run = search({"v": domain} | LINE, strategy="textbook", population=count, nadam=0)
    return [run.configs[run.start()]["v"] for _ in range(count)]


@pytest.mark.parametrize(
    "domain",
    [
        tune.randint(-2, 3),
        tune.qrandint(3, 20, 5),
        tune.qrandint(0, 4, 1),
        tune.lograndint(1, 9),
        tune.qlograndint(4, 32, 8),
        tune.quniform(-0.5, 1, 0.25),
        tune.qloguniform(0.5, 3, 0.5),
        tune.choice([64, 8, 0.5]),
        tune.choice(["relu", None, True, (1, 2), {"a": 1}]),
    ],
    ids=lambda domain: domain.domain_str,
)
def test_a_finite_domain_gives_the_values_that_tune_gives(search, domain):
    rng = np.random.default_rng(0)
    expected = {repr(domain.sample(random_state=rng) or 0) for _ in range(400)}
    run = search({"v": domain}, lambda config: 1.0).run(30)
    assert sorted(repr(config["v"] or 0) for config in run.fresh()) == sorted(expected)


@pytest.mark.parametrize(
    "domain", [tune.uniform(-3, 5), tune.loguniform(1e-6, 10), tune.randn(5, 2), tune.qrandn(5, 2, 0.5)]
)
def test_random_starts_follow_the_domain(search, domain):
    reference = np.array(domain.sample(size=20_000, random_state=0))
    ours = np.array(draws(search, domain, 600))
    for mark in np.quantile(reference, [0.1, 0.5, 0.9]):
        assert (ours <= mark).mean() == pytest.approx((reference <= mark).mean(), abs=0.06)


def test_fractional_steps_are_free_of_rounding_error(search):
    assert set(draws(search, tune.quniform(0.1, 0.7, 0.1), 100)) == {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}


def test_nesting_and_constants_are_kept(search):
    data = object()
    space = {"net": {"widths": [tune.randint(1, 4), 7], "pair": (LINE["x"], "k"), "none": {}}, "data": data}
    point = {"net": {"widths": [2]}, "net/pair/0": 0.25}
    first, second = search(space, lambda config: 1.0, points_to_evaluate=[point]).run(2).fresh()
    assert first == {"net": {"widths": [2, 7], "pair": (0.25, "k"), "none": {}}, "data": data}
    assert second != first


@pytest.mark.parametrize("labels", [list("abcdefgh"), list(range(8))], ids=["names", "numbers"])
def test_options_need_no_order(search, labels):
    penalty = dict(zip(labels, [1, 3, 1, 4, 0, 4, 1, 2], strict=True))
    space = {"a": tune.choice(labels), "b": tune.choice(labels)} | LINE
    run = search(space, lambda c: penalty[c["a"]] + penalty[c["b"]] + (c["x"] - 0.3) ** 2).run(60)
    assert min(run.losses.values()) < 0.01


@pytest.mark.parametrize(
    ("domain", "remedy"),
    [
        (tune.grid_search([1, 2]), "tune.choice"),
        (tune.sample_from(lambda config: 1), "inside the trainable"),
        (tune.choice([tune.grid_search([1, 2]), 3]), "tune.choice"),
        (tune.choice([]), "at least one"),
        (tune.uniform(2, 1), "lower bound first"),
        (tune.randint(3, 3), "Widen"),
        (Float(0, None), "finite bounds"),
    ],
)
def test_what_cannot_be_searched_is_named(domain, remedy):
    with pytest.raises(ValueError, match=f"'net/v'.*{remedy}"):
        DifferentialEvolution({"net": {"v": domain}})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: DifferentialEvolution(mode="low"), "mode must"),
        (lambda: DifferentialEvolution(metric=["a", "b"], mode="min"), "one for each metric"),
        (lambda: DifferentialEvolution(metric=list("abcde"), mode=["min"] * 5), "up to 4"),
        (lambda: DifferentialEvolution(metric=["a", "a"], mode=["min"] * 2), "different"),
        (lambda: DifferentialEvolution(constraints=["a"]), "constraints must"),
        (lambda: DifferentialEvolution(constraints={"a": {"max": 1}}), "'a' needs a number"),
        (lambda: DifferentialEvolution(constraints={"a": {"low": 2, "high": 1}}), "No value meets"),
        (lambda: DifferentialEvolution(repeats=-1), "not negative"),
        (lambda: DifferentialEvolution({"seed": 3}, repeats=2), "sets 'seed'"),
        (lambda: DifferentialEvolution().set_remaining(2.5), "whole number"),
        (lambda: DifferentialEvolution(strategy="best"), "strategy must"),
        (lambda: DifferentialEvolution(population=3), "four members"),
        (lambda: DifferentialEvolution(population=0, nadam=0), "empty"),
        (lambda: DifferentialEvolution(seed=-1), "seed must"),
        (lambda: DifferentialEvolution(points_to_evaluate={"x": 1}), "list of configs"),
        (lambda: DifferentialEvolution({"epochs": 3}, training=Training()), "sets 'epochs'"),
        (lambda: DifferentialEvolution(strategy="textbook", training=Training(9, 1)), "first_epochs"),
        (lambda: DifferentialEvolution(mode="min").suggest("a"), "no search space"),
        (lambda: DifferentialEvolution(LINE).suggest("a"), "no objective"),
        (lambda: DifferentialEvolution(LINE).set_state({"version": 0}), "version"),
        (lambda: Training(10, first_epochs=20), "first_epochs <= epochs"),
        (lambda: Training(0), "at least 1"),
        (lambda: EliteExchange(DifferentialEvolution(), every=0), "every counts"),
        (lambda: EliteExchange(ConcurrencyLimiter(DifferentialEvolution(), 2)), "not a ConcurrencyLimiter"),
    ],
)
def test_bad_settings_are_explained(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_a_second_space_is_refused(search):
    searcher = search(LINE).searcher
    assert searcher.set_search_properties(None, None, {"constant": 1})
    assert not searcher.set_search_properties(None, None, {"x": tune.uniform(0, 2)})
    with pytest.raises(ValueError, match="another space"):
        searcher.set_state(search().searcher.get_state())


def test_imports_stay_light():
    program = """
import sys
import evotune.searchers.core.screened
assert "ray" not in sys.modules
from evotune.searchers import DifferentialEvolution, EliteExchange
assert not {"tensorflow", "sklearn", "scipy.stats", "scipy.optimize"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

import math

import pytest
from evotune.searchers import DifferentialEvolution
from ray import tune

KERNEL = tune.choice(["linear", {"name": "poly", "degree": tune.randint(2, 5)}])
SVC = {"family": "svc", "C": tune.choice([1, 10]), "kernel": KERNEL}
FINITE = {"model": tune.choice([SVC, {"family": "mean"}, tune.randint(0, 2), ("knn", tune.randint(1, 3))])}


@pytest.mark.parametrize("strategy", ["screened", "textbook"])
def test_each_configuration_of_nested_options_is_tried_once(search, strategy):
    kernels = ["linear", *({"name": "poly", "degree": degree} for degree in (2, 3, 4))]
    expected = [{"family": "svc", "C": C, "kernel": kernel} for C in (1, 10) for kernel in kernels]
    expected += [{"family": "mean"}, 0, 1, ("knn", 1), ("knn", 2)]
    run = search(FINITE, lambda config: 1.0, strategy=strategy).run(40)
    assert sorted(repr(config["model"]) for config in run.fresh()) == sorted(map(repr, expected))


def test_the_best_option_without_domains_costs_one_trial(search):
    space = {"model": tune.choice([{"family": "mean"}, {"family": "svc", "C": tune.loguniform(0.01, 100)}])}
    run = search(space, lambda config: config["model"].get("C", 0.001)).run(30)
    assert [config["model"]["family"] for config in run.fresh()].count("mean") == 1


def test_it_finds_the_optimum_inside_the_right_branch(search):
    def loss(config):
        model = config["model"]
        return (model["family"] != 2) + sum((x - 0.2) ** 2 for key, x in model.items() if key != "family")

    options = [{"family": i} | {f"{name}{i}": tune.uniform(0, 1) for name in "abc"} for i in range(4)]
    assert min(search({"model": tune.choice(options)}, loss).run(50).losses.values()) < 0.005


def test_only_an_equal_domain_is_shared_between_options():
    options = [{"kind": kind, "rate": tune.uniform(0, high)} for kind, high in (("a", 1), ("b", 1), ("c", 2))]
    searcher = DifferentialEvolution({"model": tune.choice(options)}, metric="loss", mode="min")
    searcher.suggest("first")
    assert len(searcher.origin("first")["values"]) == 3


@pytest.mark.parametrize(
    "model",
    [{"family": "svc", "C": 10, "kernel": {"name": "poly", "degree": 4}}, {"family": "mean"}, 1, ("knn", 2)],
)
def test_a_given_point_finds_its_branch(search, model, caplog):
    run = search(FINITE, lambda config: 1.0, points_to_evaluate=[{"model": model}])
    assert run.run(1).fresh() == [{"model": model}]
    assert not caplog.text


def test_a_given_point_may_be_flat_or_partial(search, caplog):
    points = [{"model/family": "svc", "model/C": 10, "model/kernel/name": "poly"}]
    run = search(FINITE, lambda config: 1.0, points_to_evaluate=points).run(1)
    assert run.fresh() == [{"model": {"family": "svc", "C": 10, "kernel": {"name": "poly", "degree": 3}}}]
    assert "['model/kernel/degree']" in caplog.text


def test_an_evaluated_point_rules_out_its_configuration_alone(search):
    run = search(FINITE, lambda config: 1.0)
    run.searcher.add_evaluated_point({"model": {"family": "mean"}}, math.pi)
    run.searcher.add_evaluated_point({"model": {"family": "gone"}}, math.pi)
    assert len(run.run(40).fresh()) == 12
    assert {"model": {"family": "mean"}} not in run.fresh()

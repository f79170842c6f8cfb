import math

import numpy as np
import pytest
from evotune.service import EnsembleSpec, InputError
from evotune.service.report import hyperparameter_importance

UNIT = {"low": 0.0, "high": 1.0}
SPACE = {"a": UNIT, "b": UNIT, "c": UNIT}


def drawn(count, seed=0):
    return [
        dict(zip("abc", row, strict=True)) for row in np.random.default_rng(seed).random((count, 3)).tolist()
    ]


def test_shares_follow_the_variance_that_each_decides(runs):
    # Variances of 4 to 1 to 0.
    history = runs.candidates(drawn(400), lambda config: 2 * config["b"] + config["c"])
    found = hyperparameter_importance(runs.tune(SPACE, history))
    assert list(found.shares) == ["b", "c", "a"]
    assert found.shares == pytest.approx({"b": 0.8, "c": 0.2, "a": 0.0}, abs=0.07)
    assert found.explained > 0.9


def test_noise_gives_no_importance(runs):
    rng = np.random.default_rng(1)
    found = hyperparameter_importance(runs.tune(SPACE, runs.candidates(drawn(200), lambda _: rng.random())))
    assert found.explained < 0.05
    assert all(share < 2.5 * found.errors[name] for name, share in found.shares.items())


def test_longer_training_is_not_credited_to_the_configs_that_got_it(runs):
    short = runs.candidates(drawn(80), lambda config: 5 + config["a"], epochs=3)
    favoured = [config | {"c": 1.0} for config in drawn(60, seed=1)]
    long = runs.candidates(favoured, lambda config: config["a"], first=81, epochs=9)
    found = hyperparameter_importance(runs.tune(SPACE, short + long))
    assert (found.candidates, found.epochs) == (80, 3)
    assert found.shares["a"] > 0.8
    assert found.shares["c"] < 0.02


def test_options_log_ranges_and_divergence_all_count(runs):
    kinds = ["tree", None, [64, 64]]
    space = {"opt": {"lr": {"low": 1e-12, "high": 1.0, "log": True}}, "kind": kinds, "c": UNIT, "fixed": 1}
    configs = [
        {"opt": {"lr": 1e-12 ** row["a"]}, "kind": kinds[int(3 * row["b"])], "c": row["c"], "fixed": 1}
        for row in drawn(200)
    ]
    history = runs.candidates(
        configs, lambda config: config["kind"] and abs(math.log10(config["opt"]["lr"]) + 8)
    )
    shares = hyperparameter_importance(runs.tune(space, history)).shares
    assert list(shares) == ["kind", "opt.lr", "c"]
    assert shares["opt.lr"] > 0.2
    assert shares["c"] < 0.02


def test_too_few_candidates_or_another_kind_of_run_get_a_reason(runs):
    with pytest.raises(InputError, match=r"needs 15 equally trained .* has 14"):
        hyperparameter_importance(runs.tune(SPACE, runs.candidates(drawn(14), lambda config: config["a"])))
    with pytest.raises(InputError, match="of kind ensemble"):
        hyperparameter_importance(runs.store(EnsembleSpec(data="pond.csv")))

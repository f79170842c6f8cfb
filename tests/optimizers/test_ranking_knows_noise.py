import numpy as np
import pytest
from evotune.service.experiments.optimizers.result import ranking
from evotune.trainables.optimizer_benchmark.ranking import FIGURES, Entry, compare, convergence_bar, ranked
from scipy.stats import ttest_rel


def entry(name, errors, stretches=(1.0, 1.01, 0.99), curve=(9.0, 2.0, 1.0)):
    def run(error):
        return {
            "test": dict.fromkeys(FIGURES[2:], error),
            "test_stretches": [error**2 * share for share in stretches],
            "training_curve": curve,
            "validation_curve": curve,
            "seconds_an_epoch": 0.5,
        }

    return Entry(name, 0.1, {seed: error and run(error) for seed, error in enumerate(errors)})


def test_a_small_lead_on_every_seed_is_real_and_has_the_paired_interval():
    ours, theirs = [1.0, 2.0, 3.0], [1.10, 2.11, 3.09]
    found = compare(entry("a", ours), entry("b", theirs))
    assert found["verdict"] == "real"
    assert found["interval"] == pytest.approx(ttest_rel(theirs, ours).confidence_interval())


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([1.0, 2.0, 3.0], [1.02, 1.99, 3.01], "noise"),
        ([1.0, 2.0, 3.0], [1.9, 1.8, 3.2], "unknown"),
        ([0.25, 0.27], [4.9, 7.3], "unknown"),
    ],
)
def test_optimizers_are_level_only_if_the_seeds_rule_out_a_large_difference(ours, theirs, verdict):
    first, _ = ranked([entry("a", ours), entry("b", theirs)], 1.0)
    assert first["versus_next"]["verdict"] == verdict
    assert first["level_with"] == (["b"] if verdict == "noise" else [])


def test_ranking_above_an_optimizer_that_diverged_is_no_lead_over_it():
    rows = ranked([entry("wild", [0.1, 0.11, 0.1, None]), entry("calm", [5.0, 5.1, 5.0, 5.1])], 1.0)
    assert ranking(rows) == "calm ? wild (1 diverged)"


def test_a_lead_in_one_stretch_of_the_test_rows_is_not_real():
    uneven = entry("b", [1.10, 1.11, 1.09], stretches=(0.8, 0.8, 1.4))
    assert compare(entry("a", [1.0, 1.0, 1.0]), uneven)["verdict"] == "unknown"


def test_diverging_ranks_last():
    rows = ranked([entry("wild", [0.1, None]), entry("lost", [None, None]), entry("calm", [5.0, 5.1])], 1.0)
    assert [(row["optimizer"], row["diverged"]) for row in rows] == [("calm", 0), ("wild", 1), ("lost", 2)]
    assert rows[2]["rmse"] is None


def test_converging_means_nearing_the_best_optimizers_loss():
    entries = [entry("quick", [1.0], curve=(9.0, 1.04, 1.0)), entry("still", [3.0], curve=np.full(3, 9.0))]
    quick, still = ranked(entries, convergence_bar(entries))
    assert (quick["epochs_to_converge"], quick["seconds_to_converge"]) == (2, 1.0)
    assert still["converged"] == 0

import json
import math
from collections import Counter

import numpy as np
import pytest
from evotune.searchers import DifferentialEvolution
from ray import tune
from ray.tune.search import Searcher


def test_the_seed_decides_the_search(variant):
    first = variant().run(45, workers=2).configs
    assert variant().run(45, workers=2).configs == first
    assert variant(seed=1).run(45, workers=2).configs != first


def test_maximising_mirrors_minimising(variant):
    low = variant().run(52)
    high = variant(objective=lambda config: -low.objective(config), mode="max").run(52)
    assert high.configs == low.configs
    for down, up in zip(low.exchange.exchanges, high.exchange.exchanges, strict=True):
        assert up["to_nadam"]["loss"] == -down["to_nadam"]["loss"] < 0


def test_later_suggestions_do_better_than_random_ones(variant):
    run = variant().run(120)
    losses = [run.objective(config) for config in run.fresh()]
    assert min(losses) < 0.1
    assert np.median(losses[-30:]) < np.median(losses[:15]) or min(losses) < 1e-3


def test_many_running_candidates_get_distinct_work_with_no_barrier(variant):
    run = variant().run(60, workers=45)
    assert len(run.configs) == 60 + 44
    assert run.duplicates() == 0
    parents = [config["parent"] for config in run.configs.values() if config.get("parent")]
    assert len(parents) == len(set(parents))


@pytest.mark.parametrize("workers", [1, 5])
def test_a_small_space_is_tried_once_and_then_finished(variant, workers):
    space = {"a": tune.choice(["x", "y", "z"]), "n": tune.lograndint(1, 9)}
    run = variant(space, lambda config: config["n"] + (config["a"] != "y")).run(200, workers)
    assert len(run.fresh()) == 24
    assert run.duplicates() == 0
    assert run.searcher.suggest("one more") == Searcher.FINISHED


def test_a_space_of_constants_is_one_configuration(variant):
    run = variant({"a": 1}, lambda config: 1.0).run(20)
    assert run.fresh() == [{"a": 1}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -math.inf, 1.7e308])
def test_bad_results_rank_last(variant, bad):
    run = variant({"x": tune.uniform(0, 1)}, lambda c: {"loss": bad if c["x"] > 0.6 else abs(c["x"] - 0.3)})
    while len(run.fresh()) < 70:
        run.run(1)
    xs = np.array([config["x"] for config in run.fresh()])
    assert np.abs(xs - 0.3).min() < 0.05
    assert (xs[45:] > 0.6).mean() < 0.3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("losses", [[None], [0.0], [-1.7e308, 1.7e308, 5e-324, 0.0], [1e-310, 2e-310]])
def test_the_search_goes_on_when_results_say_nothing(variant, losses):
    rng = np.random.default_rng(0)
    run = variant(objective=lambda config: {"loss": losses[rng.integers(len(losses))]}).run(45)
    assert len(run.losses) == 45
    assert run.duplicates() == 0
    json.dumps(run.exchange.exchanges, allow_nan=False)


def test_an_early_generation_holds_each_population_in_full(variant):
    run = variant().run(52)
    counts = Counter((x["generation"], x["population"]) for x in run.origins.values() if not x["repeat"])
    sizes = {"de": 15, "nadam": 5} if run.exchange.exchanges else {"de": 15}
    assert all(counts[generation, name] == sizes[name] for generation in (1, 2) for name in sizes)


def test_given_points_come_first_and_exactly(variant):
    points = [{"rate": 0.1 / 3, "shift": 0.1 + 0.2, "kind": "c"}, {"rate": 1e-5, "shift": 1, "kind": "a"}]
    assert variant(points_to_evaluate=[*points, points[0]]).run(12).fresh()[:2] == points


def test_given_points_are_brought_into_the_space(variant, caplog):
    run = variant(points_to_evaluate=[{"rate": 50, "kind": "gone", "other": 1}]).run(1)
    assert run.fresh() == [{"rate": 1, "shift": 0, "kind": "a"}]
    assert "['kind', 'rate', 'shift']" in caplog.text


def test_evaluated_points_are_not_suggested(variant, caplog):
    run = variant({"n": tune.randint(0, 6)}, lambda config: config["n"])
    run.searcher.add_evaluated_point({"n": 0}, {"loss": 0.5, "size": 0.1})
    run.searcher.add_evaluated_point({"n": 1}, None, error=True)
    run.searcher.add_evaluated_point({"n": 2}, None, pruned=True, intermediate_values=[4.0, 3.0])
    run.searcher.add_evaluated_point({"n": 99}, 0.0)
    run.searcher.add_evaluated_point({}, 0.0)
    assert sorted(config["n"] for config in run.run(40).fresh()) == [3, 4, 5]
    assert caplog.text.count("Leaving out") == 2


def test_a_restored_search_goes_on_as_the_saved_one_does(variant, tmp_path):
    original = variant(seed=None).run(35, workers=3)
    original.searcher.save(tmp_path / "state")
    assert json.loads((tmp_path / "state").read_text())["version"] == 2
    copy = variant(seed=5)
    copy.searcher.restore(tmp_path / "state")
    copy.configs, copy.origins, copy.losses = map(dict, (original.configs, original.origins, original.losses))
    assert copy.run(20, workers=3).configs == original.run(20, workers=3).configs
    assert copy.exchange.exchanges == original.exchange.exchanges
    assert copy.searcher.front() == original.searcher.front() != []


def test_a_state_can_be_restored_before_the_tuner_gives_the_space(variant, tmp_path):
    original = variant().run(12)
    original.searcher.save(tmp_path / "state")
    blank = DifferentialEvolution()
    blank.restore(tmp_path / "state")
    assert blank.set_search_properties(None, None, original.space)
    assert blank.suggest("next") == original.searcher.suggest("next")


def test_replay_rebuilds_the_populations(variant):
    original = variant().run(50)
    resumed = variant().replay(original.journal)
    before, after = (run.searcher.get_state()["evolution"] for run in (original, resumed))
    for part in ("lineages", "members", "waiting"):
        assert after[part] == before[part]
    assert resumed.exchange.exchanges == original.exchange.exchanges
    assert resumed.exchange.exchange_if_due() is None
    assert resumed.searcher.front() == original.searcher.front() != []
    assert resumed.origins[resumed.start()]["generation"] == original.origins[original.start()]["generation"]


@pytest.mark.parametrize("finished", [3, 50])
def test_a_replayed_search_repeats_nothing(variant, finished):
    point = {"rate": 0.5, "shift": 0.5, "kind": "a"}
    original = variant(points_to_evaluate=[point]).run(finished, workers=4)
    resumed = variant(points_to_evaluate=[point]).replay(original.journal).run(25)
    assert len(resumed.losses) == 25
    assert not {config["shift"] for config in resumed.fresh()} & {c["shift"] for c in original.fresh()[:3]}
    assert not any(original.settings(id) in resumed.fresh() for id in original.losses)

import json
import math
from pathlib import Path

import numpy as np
import pytest
from evotune.searchers import DifferentialEvolution, Goal, Training, Winner
from evotune.searchers.core import acquisition, pareto
from ray import tune

CUBE = {name: tune.uniform(0, 1) for name in "abcd"}


def distance(config, centre):
    return math.dist([config[name] for name in CUBE], np.broadcast_to(centre, 4))


def trials(*results):
    return [(f"t{i}", {}, result) for i, result in enumerate(results)]


def test_the_front_holds_the_feasible_trials_that_none_dominates():
    goal = Goal(["gain", "size"], ["max", "min"], {"size": {"low": 1}, "heat": {"high": 5}})
    rows = [
        (3, 2, 5),
        (5, 4, 0),
        (3, 3, 0),
        (9, 1, 6),
        (9, 0.5, 0),
        (math.nan, 1, 0),
        (9, 1, None),
        (3, 2, 1),
    ]
    results = [dict(zip(["gain", "size", "heat"], row, strict=True)) for row in rows]
    assert [winner.id for winner in goal.front(trials(*results, None))] == ["t1", "t0", "t7"]
    assert goal.best(trials(*results)) == Winner("t1", {"gain": 5, "size": 4, "heat": 0})
    assert goal.best(trials(*results[3:7])) is None


def test_the_winner_has_the_most_repeats_and_their_mean():
    runs = {
        "lucky": [-9],
        "dropped": [-5, 0],
        "steady": [-3, 1, 2],
        "worse": [-4, 3, 1],
        "fails": [-4, 0, None],
    }
    finished = [
        (f"{name}{repeat}", {"values": [i], "repeat": repeat}, {"loss": loss})
        for i, (name, losses) in enumerate(runs.items())
        for repeat, loss in enumerate(losses)
    ]
    assert Goal("loss", "min").best(finished[::-1]) == Winner(
        "steady0", {"loss": 1.5}, ("steady1", "steady2")
    )


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_expected_hypervolume_improvement_matches_sampling(objectives):
    rng = np.random.default_rng(objectives)
    known, mean = rng.random((8, objectives)).round(1), np.full((1, objectives), 0.4)
    boxes = pareto.open_boxes(known, np.ones(objectives))
    exact = np.exp(acquisition.log_hypervolume_improvement(*boxes, mean, mean / 2))[0]
    places, outcomes = (
        rng.uniform(-0.4, 1, (100_000, objectives)),
        rng.normal(0.4, 0.2, (100_000, objectives)),
    )
    gained = (outcomes < places).all(axis=1) & ~(known[:, None] <= places).all(axis=2).any(axis=0)
    assert exact == pytest.approx(gained.mean() * 1.4**objectives, rel=0.08)


@pytest.mark.parametrize("objectives", [2, 4])
def test_the_front_is_approached_along_its_length(search, objectives):
    centres = dict(zip(["loss", "x", "y", "z"][:objectives], 0.2 + 0.6 * np.eye(4), strict=False))

    def volume(strategy):
        goal = {"metric": list(centres), "mode": ["min"] * objectives, "strategy": strategy}
        run = search(CUBE, lambda c: {name: distance(c, at) for name, at in centres.items()}, **goal).run(45)
        losses = np.array([list(winner.scores.values()) for winner in run.searcher.front()])
        places = np.random.default_rng(0).random((20_000, objectives))
        return (losses[:, None] <= places).all(axis=2).any(axis=0).mean()

    assert volume("screened") > 1.2 * volume("textbook")


@pytest.mark.parametrize("workers", [1, 4])
def test_a_feasible_region_of_a_two_thousandth_is_found_and_searched(search, workers):
    def result(config):
        return {"loss": sum(config.values()), "far": distance(config, 0.7)}

    run = search(CUBE, result, constraints={"far": {"high": 0.1}}).run(60, workers)
    best = run.searcher.best()
    assert distance(run.configs[best.id], 0.7) <= 0.1
    assert 2.6 <= best.scores["loss"] < 2.68


def test_a_narrow_band_of_a_skewed_metric_is_found(search):
    def result(config):
        return {"loss": distance(config, 0.2), "bytes": 10 ** (9 * config["a"])}

    run = search(CUBE, result, constraints={"bytes": {"low": 1e6, "high": 1.2e6}}).run(50)
    assert run.searcher.best().scores["loss"] < 0.5


def test_an_unreported_constraint_is_pointed_out(search, caplog):
    assert search(constraints={"typo": {"high": 1}}).run(12).searcher.best() is None
    assert "did not report ['typo']" in caplog.text


def noisy(config):
    return distance(config, 0.3) ** 2 + np.random.default_rng(config["seed"]).normal(0, 0.3)


@pytest.mark.parametrize(("workers", "budget"), [(1, 60), (5, 60), (1, None)])
def test_repeats_take_the_luck_out_of_the_score(search, workers, budget):
    luck, bias = [], []
    for seed in range(4):
        run = search(CUBE, noisy, repeats=5, seed=seed)
        run.searcher.set_remaining(budget)
        run.run(61 - workers, workers)
        for id in run.running():
            run.finish(id)
        best, luckiest = run.searcher.best(), min(run.losses, key=run.losses.get)
        assert len(best.repeats) == 5 or not budget
        assert all(run.settings(id) == run.settings(best.id) for id in best.repeats)
        assert best.scores["loss"] == pytest.approx(np.mean([run.losses[id] for id in best.repeats]))
        assert len({config["seed"] for config in run.configs.values()}) == 60
        bias.append(distance(run.configs[best.id], 0.3) ** 2 - best.scores["loss"])
        luck.append(distance(run.configs[luckiest], 0.3) ** 2 - run.losses[luckiest])
    assert abs(np.mean(bias)) < np.mean(luck) / 3


def test_a_repeat_trains_from_scratch_and_a_continuation_keeps_its_seed(search):
    run = search(repeats=2, training=Training(9, 3, 18))
    run.searcher.set_remaining(40)
    best = run.run(40).searcher.best()
    first, *repeats = (run.configs[id] for id in (best.id, *best.repeats))
    assert [(config["epochs"], config["parent"]) for config in repeats] == [(first["epochs"], None)] * 2
    assert first["seed"] == run.configs[first["parent"]]["seed"]


def test_a_repeat_lost_in_a_crash_is_run_again(search):
    options = {"space": {"n": 1}, "objective": lambda config: 1.0, "repeats": 2}
    original = search(**options).run(1)
    lost, kept = original.start(), original.start()
    original.finish(kept)
    assert list(search(**options).replay(original.journal).run(5).configs.values()) == [
        original.configs[lost]
    ]


def test_a_new_tuners_budget_replaces_that_of_a_restored_search(search):
    original = search(repeats=2)
    original.searcher.set_remaining(10)
    blank = DifferentialEvolution()
    blank.set_state(original.run(10).searcher.get_state())
    blank.set_search_properties(None, None, original.space, num_samples=50)
    blank.suggest("next")
    assert blank.origin("next")["repeat"] == 0


def test_a_pruned_trial_never_wins(search):
    run = search()
    for loss, rounds, pruned in [(0.1, 2, True), (0.5, 9, False), (0.2, 8, True)]:
        run.finish(run.start(), {"loss": loss, "training_iteration": rounds, "pruned": pruned})
    assert run.searcher.best().id == search().replay(run.journal).searcher.best().id == "t1"


RELEASED = json.loads((Path(__file__).parent / "saved_by_0.1.0.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_journals_and_states_of_the_last_release_go_on(search, name):
    journal, state = RELEASED[name]["journal"], RELEASED[name]["state"]
    options = state["settings"] | {"training": Training(**state["settings"]["training"])}
    replayed, restored = search(strategy=state["strategy"], **options).replay(journal), search()
    restored.searcher.set_state(state)
    done = [entry for entry in journal if isinstance(entry, list)]
    for run in (replayed, restored):
        assert run.searcher.best().id == min(done, key=lambda entry: entry[3]["loss"])[0]
        assert json.dumps(run.searcher.get_state()["evolution"]["members"]) == json.dumps(
            state["evolution"]["members"]
        )
        assert run.exchange.exchanges == [entry for entry in journal if isinstance(entry, dict)]
        for id in map(str, range(15)):
            config = run.searcher.suggest(id)
            assert config["parent"] or config not in [entry[1] for entry in done]
            run.searcher.on_trial_complete(id, {"loss": run.objective(config)})

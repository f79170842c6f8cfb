import signal

import numpy as np
import pytest
from evotune.searchers import DifferentialEvolution, EliteExchange
from evotune.searchers.core.lineage import COMPLETE
from ray import tune
from ray.tune.schedulers import ASHAScheduler

pytestmark = pytest.mark.usefixtures("ray_session")


@pytest.fixture(autouse=True)
def few_files(monkeypatch):
    monkeypatch.setenv("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")


def tuner(trainable, space, searcher, folder, callbacks=(), **options):
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(
            search_alg=searcher, reuse_actors=True, max_concurrent_trials=1, **options
        ),
        run_config=tune.RunConfig(
            name="run",
            storage_path=str(folder),
            callbacks=[EliteExchange(searcher), *callbacks],
            verbose=0,
        ),
    )


def test_it_searches_the_tuners_space_under_asha(tmp_path):
    def train(config):
        for epoch in range(1, 5):
            tune.report({"score": config["double"] - config["power"](config["net"]["x"] - 0.3) - 1 / epoch})

    space = {
        "net": {"x": tune.uniform(0, 1)},
        "power": tune.choice([abs, lambda x: 1 + abs(x)]),
        "one": 1,
        "double": tune.sample_from(lambda config: 2 * config["one"]),
    }
    searcher = DifferentialEvolution(seed=0, population=4, nadam=2)
    options = {"metric": "score", "mode": "max", "scheduler": ASHAScheduler(max_t=9, reduction_factor=3)}
    results = tuner(train, space, searcher, tmp_path, num_samples=26, **options).fit()
    assert not results.errors
    assert results.get_best_result().metrics["score"] == pytest.approx(1.75, abs=0.03)
    assert [record["generation"] for record in searcher.exchanges] == [2, 4]
    seen = [epochs for _, _, epochs, *_ in searcher.get_state()["evolution"]["lineages"]]
    trained = [result.metrics["training_iteration"] for result in results]
    assert seen == [COMPLETE if iterations == 4 else iterations for iterations in trained]
    assert {1, 4} <= set(trained)


def test_it_searches_branches_for_two_objectives_and_repeats_at_the_end(tmp_path):
    def train(config):
        width = config["model"].get("width", 0)
        return {"error": 1 / (1 + width) + config["seed"] % 7 / 1e4, "size": width}

    space = {"model": tune.choice([{"family": "mean"}, {"family": "net", "width": tune.randint(1, 40)}])}
    goal = {"metric": ["error", "size"], "mode": ["min", "min"], "constraints": {"size": {"high": 20}}}
    searcher = DifferentialEvolution(seed=0, repeats=2, **goal)
    results = tuner(train, space, searcher, tmp_path, num_samples=16).fit()
    configs = {result.metrics["trial_id"]: result.config["model"] for result in results}
    front = searcher.front()
    assert len(front) > 2
    assert all(configs[winner.id].get("width", 0) == winner.scores["size"] <= 20 for winner in front)
    assert {id for winner in front for id in winner.repeats} == set(list(configs)[10:])


def test_options_that_tune_hides_are_refused_where_they_would_be_misread(tmp_path):
    def train(config):
        return {"loss": config["n"]}

    space = {"n": tune.choice(list(2 ** np.arange(4, 9)))}
    options = {"metric": "loss", "mode": "min", "points_to_evaluate": [{"n": 128}]}
    for searcher in (DifferentialEvolution(**options), DifferentialEvolution(space, **options)):
        with pytest.raises(ValueError, match=r"'n'.*as space="):
            tuner(train, space, searcher, tmp_path).fit()
    assert tuner(train, None, DifferentialEvolution(space, **options), tmp_path).fit()[0].config == {"n": 128}


def test_a_restored_tuner_goes_on_to_the_end_of_the_space(tmp_path, monkeypatch):
    monkeypatch.delenv("TUNE_DISABLE_SIGINT_HANDLER", raising=False)

    def train(config):
        return {"loss": config["n"]}

    # Not a crash: Tune copies its snapshot file by file, and hangs on restoring a mixed one.
    def interrupt_once(iteration, trials, **info):
        if sum(trial.is_finished() for trial in trials) == 13 and not (tmp_path / "interrupted").exists():
            (tmp_path / "interrupted").touch()
            signal.raise_signal(signal.SIGINT)

    ctrl_c = type("CtrlC", (tune.Callback,), {"on_step_end": staticmethod(interrupt_once)})()
    space = {"n": tune.randint(0, 26)}
    searcher = DifferentialEvolution(metric="loss", mode="min", seed=0, population=4, nadam=2)
    assert len(tuner(train, space, searcher, tmp_path, [ctrl_c], num_samples=100).fit()) < 26
    results = tune.Tuner.restore(str(tmp_path / "run"), train, param_space=space).fit()
    assert sorted(result.metrics["loss"] for result in results) == list(range(26))
    saved = DifferentialEvolution(space)
    saved.restore(max((tmp_path / "run").glob("searcher-state-*")))
    assert [record["generation"] for record in saved.exchanges] == [2, 4]
    assert saved.exchanges[0] == searcher.exchanges[0]

import pytest
from evotune.service import RunFailed
from evotune.service.driver.context import Context
from evotune.service.driver.dispatch import Dispatcher
from evotune.service.experiments.base import Cohort, Experiment
from evotune.service.records import Candidate
from evotune.service.store.runs import Order
from evotune.service.store.writer import RunWriter
from evotune.trainables.trainable import run_cohort
from evotune.trainables.work import Outcome, Task, Workload


class Fours(Experiment):
    """Cohorts of four, of which only the last to end keeps its artifact."""

    prepare = workload = replay = None

    def __init__(self, context):
        super().__init__(None, context)
        self.allowances, self.told, self.count = [], [], 0

    def next_cohort(self, allowance):
        self.allowances.append(allowance)
        ids = [f"c{self.count + n}" for n in range(4)]
        self.count += 4
        return Cohort([Task(id, {}) for id in ids], [Candidate(id, {}) for id in ids])

    def tell(self, outcome, candidate):
        assert candidate in self.context.store.history()
        assert self.context.artifact(outcome.id) == outcome.artifact
        self.told.append(candidate)

    def summary(self):
        return {"config": {"told": len(self.told)}}

    def needed_artifacts(self):
        return {self.told[-1].id}


@pytest.fixture
def driver(client):
    lease = client.store.begin(Order("run", {"kind": "tune"}, budget=100, trials=50))
    context = Context(RunWriter(client.store.files, lease), lease.state, elapsed=10)
    experiment = Fours(context)
    yield Dispatcher(experiment, context), experiment, context
    lease.renew(status="finished")


def test_outcomes_are_stored_before_they_are_told_and_spare_artifacts_go(client, driver):
    dispatcher, _, context = driver
    cohort = dispatcher.next_cohort(1, None)
    outcomes = [Outcome("c0", 2.0, artifact=b"0"), Outcome("c1", float("inf")), Outcome("c2", error="bad")]
    dispatcher.finish(cohort, [*outcomes, Outcome("c3", 1.0, artifact=b"3")], 0.0)
    run = client.get("run")
    assert [(c.status, c.loss) for c in run.candidates()] == [
        ("finished", 2.0),
        ("diverged", None),
        ("failed", None),
        ("finished", 1.0),
    ]
    assert (context.artifact("c0"), context.artifact("c3")) == (None, b"3")
    assert run.best().config.told == 4


def test_a_task_that_kills_its_worker_costs_only_itself(driver):
    dispatcher, experiment, _ = driver
    while len(experiment.told) < 4:
        cohort = dispatcher.next_cohort(1, None)
        if any(task.id == "c2" for task in cohort.tasks):
            dispatcher.lose(cohort, "killed", began=True)
        else:
            dispatcher.finish(cohort, [Outcome(task.id, 1.0) for task in cohort.tasks], 0.0)
    assert {c.id: c.status for c in experiment.told if c.status != "finished"} == {"c2": "failed"}
    assert experiment.count == 4


def test_a_run_gives_up_when_its_first_candidates_all_fail(driver):
    dispatcher, _, _ = driver
    with pytest.raises(RunFailed, match="12 failed with: no such column"):
        for _ in range(10):
            cohort = dispatcher.next_cohort(1, None)
            dispatcher.finish(cohort, [Outcome(t.id, error="no such column") for t in cohort.tasks], 0.0)


def test_the_allowance_counts_the_whole_command_and_what_is_running(driver):
    dispatcher, experiment, context = driver
    dispatcher.next_cohort(2, None)
    dispatcher.next_cohort(2, 1000)
    context.stopping = True
    dispatcher.next_cohort(2, None)
    assert [allowance.candidates for allowance in experiment.allowances] == [50, 46, 0]
    assert 0 < experiment.allowances[0].seconds < 90
    assert experiment.allowances[1].gpu_memory == 1000


class Cramped(Workload):
    def __init__(self, error):
        self.error = error

    def run(self, tasks):
        if sum(task.config["size"] for task in tasks) > 4:
            raise self.error
        return [Outcome(task.id, 1.0) for task in tasks]


def test_running_out_of_memory_costs_only_what_cannot_fit_alone():
    import tensorflow as tf

    tasks = [Task(str(n), {"size": size}) for n, size in enumerate([1, 3, 9, 4, 1])]
    for error in (MemoryError(), tf.errors.ResourceExhaustedError(None, None, "OOM when allocating")):
        outcomes = run_cohort(Cramped(error), tasks)
        assert [outcome.loss for outcome in outcomes] == [1.0, 1.0, None, 1.0, 1.0]
        assert outcomes[2].error.startswith("Out of memory")

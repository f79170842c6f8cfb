import os
from types import SimpleNamespace

import ray
from evotune.service.cluster.resources import Demand
from evotune.service.driver import pool as pools
from evotune.service.experiments.base import Cohort
from evotune.trainables.trainable import Equipment
from evotune.trainables.work import Outcome, Task
from ray import tune


class Rounds(tune.Callback):
    """Work with a barrier after each round, at which Tune on its own would end the idle actors."""

    def __init__(self, rounds, slots):
        self.left, self.slots = rounds * slots, slots
        self.offered = self.open = self.most_trials = 0
        self.pids = []

    def next_cohort(self, slots, gpu_memory):
        if not self.offered:
            return None
        self.offered, self.left, self.open = self.offered - 1, self.left - 1, self.open + 1
        return Cohort([Task(str(self.left), {})])

    def finish(self, cohort, outcomes, busy_seconds):
        self.open -= 1
        self.pids.append(outcomes[0].details["pid"])

    def tick(self, pool):
        if not (self.open or self.offered) and pool.equipped == self.slots:
            self.offered = min(self.left, self.slots)
        return bool(self.left or self.open)

    def on_step_end(self, iteration, trials, **info):
        self.most_trials = max(self.most_trials, len(trials))


def serve(work, **share):
    workload = SimpleNamespace(run=lambda tasks: [Outcome(tasks[0].id, details={"pid": os.getpid()})])
    equipment = Equipment("test", ray.put(workload), False, 1, 0)
    share = SimpleNamespace(slots=work.slots, live_slots=work.slots, **share)
    pool = pools.Pool(work, Demand(1, 0), share, lambda slot: equipment)
    pool.run("test", [work])
    return pool


def test_actors_outlast_barriers_and_tune_keeps_no_old_trials(ray_session, eventually):
    work = Rounds(rounds=20, slots=2)
    pool = serve(work, crowded=False)
    assert (len(work.pids), len(set(work.pids)), pool.actor_starts) == (40, 2, 2)
    assert work.most_trials <= 5
    eventually(lambda: ray.available_resources().get("CPU") == 2)


def test_on_a_crowded_cluster_a_slot_is_given_up_after_its_turn(ray_session, monkeypatch):
    class Turns(Rounds):
        def finish(self, *arguments):
            super().finish(*arguments)
            monkeypatch.setattr(pools, "_TURN_SECONDS", 0)

        def tick(self, pool):
            if not pool.equipped:
                monkeypatch.setattr(pools, "_TURN_SECONDS", 1e9)
            return super().tick(pool)

    monkeypatch.setattr(pools, "_STAND_BACK_SECONDS", 0.5)
    work = Turns(rounds=2, slots=1)
    serve(work, crowded=True)
    assert len(set(work.pids)) == 2

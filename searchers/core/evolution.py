"""Nadam-DE as an ask-and-tell loop with no barrier between generations.

Jun et al., Asian Journal of Water, Environment and Pollution 22(5), 2025. A DE population explores,
a few Nadam members refine, and their elites change sides from time to time.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from . import operators, pareto, repeats
from .goal import Goal
from .lineage import COMPLETE, Lineage, Population, Result, Suggestion
from .space import Space, Values
from .training import Training

# The textbook form's F and CR, and the standard deviation of a Nadam member's step in the unit cube.
WEIGHT, CROSSOVER, STEP = 0.5, 0.7, 0.1
# Draws that may hit known configurations before a wider source is tried.
MAX_DRAWS = 32


@dataclass(frozen=True)
class SearchSettings:
    population: int = 15
    nadam: int = 5
    steps: int = 1
    training: Training | None = None
    repeats: int = 0

    def __post_init__(self) -> None:
        counts = self.population, self.nadam, self.steps, self.repeats
        if not all(isinstance(n, int) and n >= 0 for n in counts):
            raise ValueError("population, nadam, steps and repeats must be whole numbers, and not negative.")
        if 0 < self.population < 4:
            raise ValueError("A mutation needs four members. Set population to 4 or more, or to 0 for no DE.")
        if not self.steps or not self.generation_size:
            raise ValueError("A generation would be empty. Set steps, and population or nadam, above 0.")

    @property
    def generation_size(self) -> int:
        return self.population * self.steps + self.nadam


@dataclass
class Progress:
    """The counters of a search. Each suggestion's random numbers follow from the first three."""

    seed: int
    asked: int = 0
    replayed: int = 0
    finished: int = 0
    generation: int = 1
    # Trials of this generation so far.
    given: dict[str, int] = field(default_factory=lambda: {"de": 0, "nadam": 0})
    # The member of each population whose turn comes next.
    turn: dict[str, int] = field(default_factory=lambda: {"de": 0, "nadam": 0})
    exchanges: list[dict[str, Any]] = field(default_factory=list)
    # Repeats so far, which belong to no generation; and the trials still to be asked for, if known.
    repeated: int = 0
    remaining: int | None = None


class Evolution:
    """The textbook form: DE/rand/1/bin, with each member challenged in turn."""

    def __init__(self, space: Space, goal: Goal, settings: SearchSettings, seed: int) -> None:
        self.space = space
        self.goal = goal
        self.settings = settings
        self.training = settings.training
        self.base = self.training.epochs if self.training else COMPLETE
        self.progress = Progress(seed)
        self.lineages: dict[Values, Lineage] = {}
        self.pending: dict[str, Suggestion] = {}
        self.members: dict[Population, list[Lineage | None]] = {
            "de": [None] * settings.population,
            "nadam": [None] * settings.nadam,
        }
        # Configurations to try before any other.
        self.queue: list[Values] = []
        # Kept by the screened form: those paused at a rung that may go on, and the surrogates' parameters.
        self.waiting: list[Lineage] = []
        self.fits: list[list[float]] = [[] for _ in goal.names]

    def ask(self, id: str) -> Suggestion | None:
        """The next piece of work. None if there is none, at least until a pending trial ends."""
        progress = self.progress
        rng = np.random.default_rng([progress.seed, progress.replayed, progress.asked + 1])
        self.queue = [values for values in self.queue if values not in self.lineages]
        work = (
            [self._nadam_work, self._de_work] if self._nadam_is_due() else [self._de_work, self._nadam_work]
        )
        if count := self.settings.repeats:
            started = progress.asked + progress.replayed
            due = repeats.is_due(count, started, progress.repeated, progress.remaining) and not self.queue
            work.insert(0 if due else len(work), self._repeat)
        trial = next(filter(None, (source(rng) for source in work)), None)
        if trial:
            progress.asked += 1
            progress.remaining = progress.remaining and progress.remaining - 1
            self._start(id, trial)
        return trial

    def tell(self, id: str, result: Result) -> None:
        """Record a trial's end, and let it challenge a member of its population."""
        trial = self.pending.pop(id)
        lineage = self.lineages[trial.values]
        if trial.repeat:
            if lineage.epochs and trial.epochs in (None, lineage.epochs):
                lineage.add_repeat(trial.repeat, result.measures)
            return
        self.progress.finished += 1
        self._record(lineage, trial.epochs or result.stopped or COMPLETE, result)
        lineage.id = id
        # A Nadam member that trained on already has its place, unless an exchange has just taken it.
        if not (trial.population == "nadam" and trial.parent):
            self._select(lineage, trial.population, trial.slot)

    def replay(self, id: str, trial: Suggestion, result: Result) -> None:
        """Take in a trial that an earlier attempt finished."""
        self.progress.replayed += 1
        self._start(id, trial)
        self.tell(id, result)

    def add(self, values: Values, result: Result) -> None:
        """Take in a configuration that was evaluated elsewhere. It belongs to no generation."""
        if values not in self.lineages:
            lineage = self._lineage(values)
            self._record(lineage, min(result.stopped or self.base, self.base), result)
            self._select(lineage, "de" if self.settings.population else "nadam", None)

    def exchange(self) -> dict[str, Any]:
        """Swap elites: each population's best outsider takes the place of the other's worst member."""
        record = {
            "generation": self.progress.finished // self.settings.generation_size,
            "to_nadam": self._migration("de", "nadam"),
            "to_de": self._migration("nadam", "de"),
        }
        self.apply_exchange(record)
        return record

    def apply_exchange(self, record: dict[str, Any]) -> None:
        for population in self.members:
            if move := record[f"to_{population}"]:
                members = self.members[population]
                members[move["slot"]] = self.lineages.get(tuple(move["values"]), members[move["slot"]])
        self.progress.exchanges.append(record)

    def continuable(self) -> set[str]:
        """The trials whose weights may yet be asked for."""
        if not self.training:
            return set()
        # DE members go on only after moving to Nadam.
        members = [m for ms in self.members.values() for m in ms if m] if self.settings.nadam else []
        held = {lineage.id for lineage in members + self.waiting if self._next_total(lineage)}
        return {id for id in held | {trial.parent for trial in self.pending.values()} if id}

    def _start(self, id: str, trial: Suggestion) -> None:
        progress = self.progress
        self.pending[id] = trial
        self._lineage(trial.values)
        if trial.repeat:
            progress.repeated += 1
            return
        if trial.generation > progress.generation:
            progress.generation, progress.given = trial.generation, {"de": 0, "nadam": 0}
        if trial.generation == progress.generation:
            progress.given[trial.population] += 1
        if sum(progress.given.values()) >= self.settings.generation_size:
            progress.generation, progress.given = progress.generation + 1, {"de": 0, "nadam": 0}
        if trial.slot is not None:
            progress.turn[trial.population] = trial.slot + 1

    def _lineage(self, values: Values) -> Lineage:
        if values not in self.lineages:
            self.lineages[values] = Lineage(values, self.space.point(values))
        return self.lineages[values]

    def _record(self, lineage: Lineage, epochs: int, result: Result) -> None:
        if result.cost and math.isfinite(result.measures[0]):
            lineage.cost = result.cost / (max(epochs - lineage.epochs, 1) if self.training else 1)
        lineage.stalled = result.measures[0] >= lineage.loss
        for earlier, measures in result.curve.items():
            if earlier not in lineage.losses:
                lineage.record(earlier, measures)
        lineage.record(epochs, result.measures)
        lineage.epochs, lineage.repeats = epochs, []

    def _members(self, population: Population) -> list[Lineage]:
        return [member for member in self.members[population] if member]

    def _finished(self) -> list[Lineage]:
        return [lineage for lineage in self.lineages.values() if lineage.epochs]

    def _repeat(self, rng: np.random.Generator) -> Suggestion | None:
        usable = [x for x in self._finished() if x.loss < math.inf and not self.goal.violation(x.measures())]
        # A scheduler may stop every trial, and then the furthest count as whole.
        whole = self.base if self.training else max((x.epochs for x in usable), default=0)
        usable = [lineage for lineage in usable if lineage.epochs >= whole]
        if not usable:
            return None
        if self.goal.objectives > 1:
            losses = np.array([lineage.measures()[: self.goal.objectives] for lineage in usable])
            leaders = sorted((usable[row] for row in pareto.front(losses)), key=lambda x: len(x.repeats))
        else:
            leaders = self._leaders(rng, usable)[: repeats.MAX_LEADERS]
        chosen = repeats.next_repeat(
            leaders, self.pending.values(), self.settings.repeats, self.progress.remaining
        )
        if not chosen:
            return None
        leader, number = chosen
        population, epochs = "de" if self.settings.population else "nadam", self.training and leader.epochs
        return Suggestion(leader.values, population, self.progress.generation, epochs=epochs, repeat=number)

    def _leaders(self, rng: np.random.Generator, usable: list[Lineage]) -> list[Lineage]:
        """The likeliest winners first."""
        return self._ranked(usable, "nadam")

    def _nadam_is_due(self) -> bool:
        # Members open the first generation, as their starts are random, and close the later ones.
        given = self.progress.given
        return given["nadam"] < self.settings.nadam and (
            given["de"] >= self.settings.population * self.settings.steps
            or (self.progress.generation == 1 and not self.queue)
        )

    def _de_work(self, rng: np.random.Generator) -> Suggestion | None:
        if not self.settings.population:
            return None
        members = self.members["de"]
        slot = self.progress.turn["de"] % len(members)
        target = members[slot]
        donors = np.array([member.point for member in members if member and member is not target])
        if target is None or len(donors) < 3:
            return self._fresh(rng, self._starts(rng), "de", slot)
        base, plus, minus = donors[rng.random((len(donors), MAX_DRAWS)).argsort(axis=0)[:3]]
        targets = np.tile(target.point, (MAX_DRAWS, 1))
        points = operators.offspring(rng, targets, base, plus, minus, WEIGHT, CROSSOVER, self.space.unordered)
        return self._fresh(rng, points, "de", slot)

    def _nadam_work(self, rng: np.random.Generator) -> Suggestion | None:
        if not (idle := self._idle_slots()):
            return None
        slot = idle[0]
        member = self.members["nadam"][slot]
        if member is None or member.loss == math.inf:
            return self._fresh(rng, self._starts(rng), "nadam", slot)
        if self._next_total(member) and not self.queue:
            return self._continuation(member, "nadam", slot)
        points = operators.small_steps(rng, np.tile(member.point, (MAX_DRAWS, 1)), STEP, self.space.unordered)
        return self._fresh(rng, points, "nadam", slot)

    def _idle_slots(self) -> list[int]:
        """The Nadam members with no work running, in the order of their turns."""
        members, busy = self.members["nadam"], self._busy()
        taken = {trial.slot for trial in self.pending.values() if trial.population == "nadam"}
        slots = [(self.progress.turn["nadam"] + i) % len(members) for i in range(len(members))]
        if not self.training and not self.settings.population:
            # Steps need no weights, so one member can take several at once.
            return slots
        return [slot for slot in slots if slot not in taken and members[slot] not in busy]

    def _busy(self) -> set[Lineage]:
        return {self.lineages[trial.values] for trial in self.pending.values()}

    def _starts(self, rng: np.random.Generator) -> np.ndarray:
        return rng.random((1, len(self.space)))

    def _fresh(
        self, rng: np.random.Generator, points: np.ndarray, population: Population, slot: int | None
    ) -> Suggestion | None:
        """A trial for the first configuration that is new. None if the space has run out."""

        def sources() -> Iterator[Values]:
            yield from self.queue
            yield from self.space.values(points)
            yield from self.space.values(rng.random((MAX_DRAWS, len(self.space))))
            if self.space.size < math.inf:
                yield from self.space.grid()

        if len(self.lineages) >= self.space.size:
            return None
        values = next((values for values in sources() if values not in self.lineages), None)
        if values is None:
            return None
        epochs = self.training.rungs[0] if self.training else None
        return Suggestion(values, population, self.progress.generation, slot, epochs)

    def _next_total(self, lineage: Lineage) -> int | None:
        """Where its next trial would end. None if it cannot go on."""
        if self.training and lineage.id and lineage.loss < math.inf:
            return self.training.after(lineage.epochs)
        return None

    def _continuation(self, lineage: Lineage, population: Population, slot: int | None) -> Suggestion:
        epochs = self._next_total(lineage)
        return Suggestion(lineage.values, population, self.progress.generation, slot, epochs, lineage.id)

    def _select(self, lineage: Lineage, population: Population, slot: int | None) -> None:
        members = self.members[population]
        if lineage in members:
            return
        slot = self._worst_slot(population) if slot is None else slot
        rival = members[slot]
        dead = rival is None or self._measures(rival, population)[0] == math.inf
        if dead or (rival and lineage.loss < math.inf and self._beats(lineage, rival, population)):
            members[slot] = lineage

    def _beats(self, lineage: Lineage, rival: Lineage, population: Population) -> bool:
        mine, theirs = (self._standing(x, population)[1] for x in (lineage, rival))
        if mine != theirs:
            return mine < theirs
        if self.goal.objectives == 1:
            return lineage.beats(rival, self.base)
        ranked = self._ranked([lineage, *self._members(population)], population)
        return ranked.index(lineage) < ranked.index(rival)

    def _measures(self, lineage: Lineage, population: Population) -> list[float]:
        """DE counts no training past the base amount, and Nadam counts it all."""
        return lineage.measures(self.base if population == "de" else lineage.epochs)

    def _standing(self, lineage: Lineage, population: Population) -> tuple[float, float, float]:
        """Sorts the best first: by training, as one stopped early ranks behind; by violation; by loss."""
        measures = self._measures(lineage, population)
        if measures[0] == math.inf:
            return math.inf, math.inf, math.inf
        violation = self.goal.violation(measures) if self.goal.bounds else 0.0
        return -min(lineage.epochs, self.base), violation, measures[0]

    def _ranked(self, lineages: Sequence[Lineage], population: Population, count: int = 0) -> list[Lineage]:
        """The best first. With several objectives, by Pareto rank, and exact only up to any `count`."""
        standings = {lineage: self._standing(lineage, population) for lineage in lineages}
        ranked = sorted(lineages, key=standings.__getitem__)
        if self.goal.objectives == 1:
            return ranked
        tiers = [list(tier) for _, tier in groupby(ranked, key=lambda lineage: standings[lineage][:2])]
        for tier in tiers:
            losses = np.array([self._measures(x, population)[: self.goal.objectives] for x in tier])
            if len(tier) > 1 and np.isfinite(losses).all():
                tier[:] = [tier[row] for row in pareto.order(losses, count or len(tier))]
        return [lineage for tier in tiers for lineage in tier]

    def _worst_slot(self, population: Population) -> int:
        members = self.members[population]
        if None in members:
            return members.index(None)
        # Reversed, so that of equals the first goes.
        return members.index(self._ranked(self._members(population)[::-1], population)[-1])

    def _emigrants(self, source: Population) -> list[Lineage]:
        return self._members(source)

    def _migration(self, source: Population, destination: Population) -> dict[str, Any] | None:
        hosts = self.members[destination]
        outsiders = [m for m in self._emigrants(source) if m not in hosts and m.loss < math.inf]
        if not outsiders:
            return None
        elite = self._ranked(outsiders, source)[0]
        slot = self._worst_slot(destination)
        worst = hosts[slot]
        return self._describe(elite, destination) | {
            "values": list(elite.values),
            "slot": slot,
            "replaced": worst and self._describe(worst, destination),
        }

    def _describe(self, lineage: Lineage, population: Population) -> dict[str, Any]:
        loss = self._measures(lineage, population)[0]
        epochs = min(lineage.epochs, self.base) if population == "de" else lineage.epochs
        loss = loss if loss < math.inf else None
        return {"id": lineage.id, "loss": loss, "epochs": self.training and epochs}

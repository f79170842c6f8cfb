"""The default design: a ridge forecast of the change from the last value, which networks then correct."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ..members import Member, Recipe
from ..networks import Network
from ..tensors import Tensor, tf
from .cleaning import MEMORY, measure_each
from .design import Design, Lessons, Terms, padded, round_size
from .features import Cleaned, Described, clean, describe, or_zero
from .patches import Patches, Windows
from .plan import MOST_TRAINING, Plan
from .ridge import fit_ridge
from .timeline import Rows, Timeline

BATCH = 64
# The least and the most batches in an epoch, so that a candidate's cost does not follow the file's length.
EPOCH_BATCHES = (4, 64)
HEAD_UNITS = 64
AVERAGING = 0.2
# The head sees the ridge forecast at this many steps.
CONTEXT_STEPS = 6
# Adapting fits the ridge's errors at this many earlier origins, spread over this many cycles.
RECENT_ORIGINS = 256
RECENT_CYCLES = 20
ADAPTING_PENALTY = 2.0


class Linear(NamedTuple):
    described: Described
    # The ridge's change from the last value, and the size of the moves around the origin; both scaled.
    change: Tensor
    scale: Tensor


@dataclass(frozen=True, eq=False)
class ChangeDesign(Design):
    shares = (0.6, 0.7, 0.0, 0.0)

    @classmethod
    def fit(cls, plan: Plan, timeline: Timeline, until: int) -> tuple[Self, Lessons]:
        rows = timeline.rows(until)
        arrays = {"scales": measure_each(rows, len(timeline.ids))}
        design = cls(plan.rhythm, len(plan.series.layout.known), plan.history, arrays)
        cleaned = design.clean(padded(rows))
        target = cleaned.target.numpy()
        origins = timeline.origins(None, until, plan.history, plan.most(MOST_TRAINING))
        count = len(origins)
        # Every stage has a table of the same size, and so the same compiled programs.
        origins = np.resize(origins, round_size(min(len(rows.age), plan.most(MOST_TRAINING))))
        described = describe(cleaned, tf.constant(origins), plan.rhythm, design.known)
        changes = timeline.ahead(target, origins) - described.last.numpy()[:, :1]

        usual = np.sqrt(np.mean(described.unrest[:count, 1].numpy() ** 2))
        arrays["usual move"] = np.array(max(usual, 1e-3), np.float32)
        restless = (design._scale(described) / arrays["usual move"]).numpy()
        # Calm stretches count for more than their small errors would give them, and late ones a little more.
        weights = restless[:count] ** -0.7 * np.exp(np.linspace(0, 0.5, count))
        groups = [group[:count].numpy() for group in described.shared.values()]
        stepwise = described.stepwise[:count].numpy()
        arrays["shared"], arrays["stepwise"] = fit_ridge(groups, stepwise, changes[:count], weights)

        linear = design._linear(described)
        left = (changes - linear.change) / linear.scale[:, None]
        windows = design._windows(cleaned, tf.constant(origins), linear)
        return design, Lessons(
            windows._replace(targets=left, importance=tf.constant(restless)), np.arange(count)
        )

    @property
    def framing(self) -> Patches:
        return Patches(self.rhythm.patch)

    @property
    def reach(self) -> int:
        return self.rhythm.reach + int(self._recent_ages[-1]) + MEMORY

    @property
    def widths(self) -> tuple[int, int]:
        steps, calendar = self._context_steps, 2 * len(self.rhythm.periods)
        context = len(steps) + 3 + len(steps[1::2]) * self.arrays["stepwise"].shape[1] + calendar
        return self.framing.detail + calendar + self.arrays["scales"].shape[2] - 1, context

    def clean(self, rows: Rows) -> Cleaned:
        return clean(rows, self.arrays["scales"], self.rhythm)

    def windows(self, cleaned: Cleaned, origins: Tensor) -> tuple[Windows, Tensor]:
        linear = self._linear(describe(cleaned, origins, self.rhythm, self.known))
        return self._windows(cleaned, origins, linear), tf.range(tf.shape(origins)[0])

    def terms(self, cleaned: Cleaned, origins: Tensor) -> Terms:
        ages = self._recent_ages
        usable = tf.gather(cleaned.signal.age, origins)[:, None] - ages >= self.history - 1
        wanted = tf.concat(
            [origins[:, None], tf.where(usable, origins[:, None] - ages, origins[:, None])], axis=1
        )
        rows, places = tf.unique(tf.reshape(wanted, [-1]))
        places = tf.reshape(places, [-1, 1 + len(ages)])
        now, then = places[:, 0], places[:, 1:]
        described, change, scale = self._linear(describe(cleaned, rows, self.rhythm, self.known))

        # The recent origins lie a whole horizon back, so what followed them is already in the past.
        ahead = tf.minimum(rows[:, None] + tf.range(1, self.rhythm.horizon + 1), tf.size(cleaned.target) - 1)
        errors = tf.gather(cleaned.target, ahead) - described.last[:, :1] - change
        scored = tf.math.is_finite(tf.gather(cleaned.target, rows)) & tf.reduce_any(
            tf.math.is_finite(errors), axis=1
        )
        trust = tf.cast(usable & tf.gather(scored, then), tf.float32) * np.exp(-2 * ages / ages[-1]).astype(
            "f"
        )
        lags, errors = described.shared["lags"], or_zero(errors)
        adapted = _adapt(
            tf.gather(lags, now),
            tf.gather(lags, then),
            tf.gather(errors, then),
            trust / tf.gather(scale, then),
        )
        recent_error = tf.gather(tf.reduce_mean(tf.abs(errors), axis=1), then)

        change, scale, last = (tf.gather(part, now) for part in (change, scale, described.last[:, :1]))
        seasonal = tf.gather(described.stepwise[..., 0], now) if self.rhythm.profiles else 0 * change
        corrections = tf.stack([adapted, seasonal - change, -change], axis=2)
        spread = self._spread(scale, recent_error, trust)
        centre, unit, _ = tf.unstack(
            tf.gather(self.arrays["scales"][..., 0], tf.gather(cleaned.series, origins)), axis=1
        )
        level, scale, corrections, spread = (
            tf.cast(x, tf.float64) for x in (last + change, scale, corrections, spread)
        )
        return Terms(
            centre[:, None] + unit[:, None] * level,
            unit * scale,
            unit[:, None, None] * corrections,
            unit * spread,
        )

    def member(self, config: dict[str, Any], rng: np.random.Generator) -> Member:
        rhythm, (channels, context) = self.rhythm, self.widths
        calendar, target = 2 * len(rhythm.periods), self.framing.detail
        widths = {
            "all": (channels, context),
            "calendar": (target + calendar, context),
            "target": (target, context - calendar),
        }
        channels, context = widths[config["inputs"]]
        network = Network(
            config["network"], rhythm.steps, channels, (config["units"],), rhythm.horizon, context, HEAD_UNITS
        )
        recipe = Recipe(
            config["learning_rate"],
            config.get("optimizer", "nadam"),
            config["weight_decay"],
            config["huber"],
            config.get("averaging", AVERAGING),
            window=-(-config["lookback"] // rhythm.patch),
        )
        return Member.untrained(network, recipe, network.first_weights(rng, silent=True))

    def batches(self, lessons: Lessons, config: dict[str, Any], seed: int, epochs: range) -> np.ndarray:
        """Drawn at random; the latest window is e^recency times as likely as the oldest."""
        chances = np.cumsum(np.exp(np.linspace(0, config["recency"], len(lessons.rows))))
        shape = int(np.clip(len(lessons.rows) // BATCH, *EPOCH_BATCHES)), BATCH
        draws = np.concatenate([np.random.default_rng([seed, epoch]).random(shape) for epoch in epochs])
        return lessons.rows[np.searchsorted(chances, draws * chances[-1])]

    def lookback(self, member: Member) -> int:
        return max(self.history, (member.recipe.window or member.network.steps) * self.rhythm.patch)

    @property
    def _recent_ages(self) -> np.ndarray:
        span = min(RECENT_CYCLES * self.rhythm.cycle, 8 * RECENT_ORIGINS)
        count = min(span, RECENT_ORIGINS)
        # Uneven, so that they do not fall in step with the season.
        uneven = (np.arange(count) + np.arange(count) * 0.618 % 1) * (span / count)
        return self.rhythm.horizon + np.unique(uneven.astype(np.int32))

    @property
    def _context_steps(self) -> np.ndarray:
        return (
            np.linspace(0, self.rhythm.horizon - 1, min(CONTEXT_STEPS, 2 * self.rhythm.horizon))
            .round()
            .astype(int)
        )

    def _scale(self, described: Described) -> Tensor:
        short, long = tf.unstack(described.unrest, axis=1)
        return tf.sqrt(0.5 * short**2 + 0.4 * long**2 + 0.1 * self.arrays["usual move"] ** 2)

    def _spread(self, scale: Tensor, errors: Tensor, trust: Tensor) -> Tensor:
        """Mostly the size of the latest errors, which keeps the coverage when a series calms or stirs."""
        ages = self._recent_ages
        weights = tf.sign(trust) * np.exp((ages[0] - ages) / (2 * self.rhythm.cycle)).astype(np.float32)
        latest = (tf.reduce_sum(weights * errors, axis=1) + 0.025 * scale) / (
            tf.reduce_sum(weights, 1) + 0.05
        )
        return scale**0.1 * (latest + 0.02 * scale) ** 0.9

    def _linear(self, described: Described) -> Linear:
        change = tf.concat(list(described.shared.values()), axis=1) @ self.arrays["shared"]
        change += tf.reduce_sum(described.stepwise * self.arrays["stepwise"], axis=2)
        return Linear(described, change, self._scale(described))

    def _windows(self, cleaned: Cleaned, origins: Tensor, linear: Linear) -> Windows:
        described, scale, usual = linear.described, linear.scale[:, None], self.arrays["usual move"]
        steps = self._context_steps
        context = [
            tf.gather(linear.change, steps, axis=1) / scale,
            tf.math.log(scale / usual),
            tf.math.log((described.unrest + 0.05 * usual) / scale),
            *(described.stepwise[:, step] / (2 * scale) for step in steps[1::2]),
            described.shared["calendar"],
        ]
        return Windows(cleaned.signal, origins, linear.scale, tf.asinh(tf.concat(context, axis=1)))


def _adapt(now: Tensor, then: Tensor, errors: Tensor, weights: Tensor) -> Tensor:
    """For each origin, a small ridge of the errors at its own recent origins on their lags."""
    weighted = then * weights[..., None]
    gram = tf.matmul(weighted, then, transpose_a=True)
    # The fewer recent origins there are, the less they may say.
    sparsity = RECENT_ORIGINS / tf.maximum(tf.math.count_nonzero(weights, axis=1, dtype=tf.float32), 1)
    penalty = ADAPTING_PENALTY * sparsity * tf.reduce_mean(tf.linalg.diag_part(gram), axis=1) + 1e-6
    solved = tf.linalg.solve(gram + penalty[:, None, None] * tf.eye(now.shape[1]), now[..., None])
    return tf.matmul(weighted @ solved, errors, transpose_a=True)[:, 0]

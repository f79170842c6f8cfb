"""The model that a search delivers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from ..engine.layers import forward
from ..engine.loop import Stack, compiled
from ..engine.members import Member
from ..engine.networks import Network
from ..engine.tensors import Tensor, tf
from ..errors import InputError
from ..model import Model
from ..series import Layout, Series
from .changes import ChangeDesign
from .design import Design
from .intervals import Calibration
from .paper import PaperDesign
from .rhythm import Rhythm
from .timeline import Rows

DESIGNS: dict[str, type[Design]] = {"changes": ChangeDesign, "levels": PaperDesign}
ORIGINS_A_CALL = 128


@cache
def _compiled(network: Network) -> Any:
    return compiled("forward", partial(forward, network), network)


@dataclass(eq=False)
class Forecaster(Model):
    """The mean of some networks, blended with the other terms of their design."""

    kind = "forecaster"

    layout: Layout
    ids: list[str | None]
    design: Design
    members: Sequence[Member]
    shares: tuple[float, ...]
    calibration: Calibration

    def __post_init__(self) -> None:
        self.horizon = self.design.rhythm.horizon
        self.least_rows = max([self.design.history, *map(self.design.lookback, self.members)])

    def forecast(self, series: Series, origins: np.ndarray, horizon: int, level: float) -> np.ndarray:
        if horizon > self.horizon:
            raise InputError(
                f"This model forecasts {self.horizon} steps ahead, not {horizon}. "
                f"Search with --horizon {horizon}."
            )
        return self.forecast_rows(Rows.of(series, self.ids), origins, level)[..., :horizon]

    def forecast_rows(self, rows: Rows, origins: np.ndarray, level: float = 0.9) -> np.ndarray:
        """[3, origin, step]. Each call of the program gets only the rows that its origins can read."""
        size = 1 if len(origins) == 1 else ORIGINS_A_CALL
        order = np.argsort(origins)
        result = np.empty((3, len(origins), self.horizon))
        for start in range(0, len(origins), size):
            places = order[start : start + size]
            first = origins[places[0]] - min(rows.age[origins[places[0]]], self.design.reach)
            part = Rows(*(column[first : origins[places[-1]] + self.horizon + 1] for column in rows))
            part = part._replace(age=np.minimum(part.age, np.arange(len(part.age), dtype=np.int32)))
            chunk = np.resize(origins[places] - first, size).astype(np.int32)
            bounds = self._program(size)(*map(tf.constant, (*part, chunk, np.float64(level))))
            result[:, places] = bounds.numpy()[:, : len(places)]
        return result

    def export(self, folder: Path) -> None:
        layout, known = self.layout, self.design.known
        inputs = {
            "values": tf.TensorSpec([None, len(layout.columns)], tf.float64),
            "seconds": tf.TensorSpec([None], tf.float64),
            "level": tf.TensorSpec([], tf.float64),
            **({"known": tf.TensorSpec([self.horizon, known], tf.float64)} if known else {}),
            **({"series": tf.TensorSpec([], tf.string)} if layout.id else {}),
        }

        def serve(**given: Tensor) -> dict[str, Tensor]:
            unknown = np.full((self.horizon, len(layout.columns) - known), np.nan)
            coming = tf.concat([unknown, given["known"]], axis=1) if known else unknown
            age = tf.range(tf.shape(given["values"])[0] + self.horizon)
            place = 0
            if layout.id:
                place = tf.argmax(tf.concat([given["series"] == self.ids, [True]], 0), output_type=tf.int32)
            values, seconds = (
                tf.concat([given["values"], coming], 0),
                tf.pad(given["seconds"], [[0, self.horizon]]),
            )
            origin = tf.shape(given["values"])[:1] - 1
            bounds = self._bounds(Rows(values, seconds, age, 0 * age + place), origin, given["level"])
            return dict(zip(("forecast", "lower", "upper"), tf.unstack(bounds[:, 0], 3), strict=True))

        signature = tf.function(serve, autograph=False).get_concrete_function(**inputs)
        about = {"known": layout.known, "horizon": self.horizon, "useful_rows": self.design.reach}
        self._save(folder, signature, {"inputs": list(inputs), **about})

    def parts(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        design = self.design
        header = {
            "ids": self.ids,
            "design": next(name for name, kind in DESIGNS.items() if isinstance(design, kind)),
            "rhythm": asdict(design.rhythm),
            "known": design.known,
            "history": design.history,
            "members": [member.describe() for member in self.members],
            "shares": self.shares,
        }
        arrays = {f"design/{name}": array for name, array in design.arrays.items()}
        arrays |= {f"member/{index}": member.weights for index, member in enumerate(self.members)}
        return header, arrays | self.calibration._asdict()

    @classmethod
    def from_parts(cls, layout: Layout, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        own = {
            name.removeprefix("design/"): array
            for name, array in arrays.items()
            if name.startswith("design/")
        }
        design = DESIGNS[header["design"]](
            TypeAdapter(Rhythm).validate_python(header["rhythm"]), header["known"], header["history"], own
        )
        members = [
            Member.restore(about, arrays[f"member/{index}"]) for index, about in enumerate(header["members"])
        ]
        calibration = Calibration(*(arrays[name] for name in Calibration._fields))
        return cls(layout, header["ids"], design, members, tuple(header["shares"]), calibration)

    @cached_property
    def _program(self) -> Any:
        @cache
        def traced(size: int) -> Any:
            def program(
                values: Tensor, seconds: Tensor, age: Tensor, series: Tensor, *rest: Tensor
            ) -> Tensor:
                return self._bounds(Rows(values, seconds, age, series), *rest)

            shapes = [None, len(self.layout.columns)], [None], [None], [None], [size], []
            types = tf.float64, tf.float64, tf.int32, tf.int32, tf.int32, tf.float64
            return tf.function(program, autograph=False).get_concrete_function(
                *map(tf.TensorSpec, shapes, types)
            )

        return traced

    def _bounds(self, rows: Rows, origins: Tensor, level: Tensor) -> Tensor:
        cleaned = self.design.clean(rows)
        terms = self.design.terms(cleaned, origins)
        total = tf.zeros([origins.shape[0], self.horizon])
        if self.members:
            data, places = self.design.windows(cleaned, origins)
            places = tf.reshape(places, [1, origins.shape[0]])
            sequence, context = self.design.framing.inputs(data, places, self.members[0].network.steps)
            for kind in sorted({member.network.kind for member in self.members}):
                total += self._summed([m for m in self.members if m.network.kind == kind], sequence, context)
        forecast = terms.forecast(tf.cast(total, tf.float64) / max(len(self.members), 1), self.shares)
        half = self.calibration.half_width(terms.spread, level)
        return tf.stack([forecast, forecast - half, forecast + half])

    def _summed(self, members: list[Member], sequence: Tensor, context: Tensor) -> Tensor:
        envelope = self.design.envelope(
            max((member.network for member in members), key=lambda network: network.units)
        )
        with tf.init_scope():
            stack = Stack(members, envelope, self.design.framing)
            weights, first = stack.state.average.numpy(), stack.settings.first.numpy()
        sequence, context = (
            tf.repeat(sequence, len(members), 1),
            context if context is None else tf.repeat(context, len(members), 0),
        )
        return tf.reduce_sum(
            _compiled(envelope)(tf.constant(weights), sequence, context, tf.constant(first)), axis=0
        )

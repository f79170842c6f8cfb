"""The model that a search delivers."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from ..engine.loop import Stack
from ..engine.members import Member
from ..engine.networks import Network
from ..engine.networks.forward import forward
from ..engine.tensors import Tensor, tf
from ..errors import InputError
from ..model import Predictor
from ..series import Layout, Series
from .blend import Blend
from .changes import ChangeDesign
from .design import Design
from .intervals import Calibration
from .paper import PaperDesign
from .seasonality import Seasonality
from .timeline import Rows

DESIGNS: dict[str, type[Design]] = {"changes": ChangeDesign, "levels": PaperDesign}
ORIGINS_A_CALL = 128


@cache
def _compiled(network: Network) -> Any:
    # Not `compiled`, whose renamed functions a SavedModel could not hold.
    return tf.function(partial(forward, network), jit_compile=True, autograph=False)


@dataclass(eq=False)
class Forecaster(Predictor):
    """The mean of some networks, blended with the other terms of their design."""

    kind = "forecaster"

    layout: Layout
    ids: list[str | None]
    design: Design
    members: Sequence[Member]
    blend: Blend
    calibration: Calibration

    def __post_init__(self) -> None:
        self.horizon = self.design.seasonality.horizon
        self.least_rows = max([self.design.history, *map(self.design.lookback, self.members)])
        self._program = cache(self._trace)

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
            part, chunk = rows.around(origins[places], self.design.reach, self.horizon)
            chunk = np.resize(chunk, size).astype(np.int32)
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
            values = tf.concat([given["values"], coming], 0)
            seconds = tf.pad(given["seconds"], [[0, self.horizon]])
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
            "rhythm": asdict(design.seasonality),
            "known": design.known,
            "history": design.history,
            "members": [member.describe() for member in self.members],
            "shares": self.blend,
        }
        arrays = {f"design/{name}": array for name, array in design.arrays.items()}
        arrays |= {f"member/{index}": member.weights for index, member in enumerate(self.members)}
        return header, arrays | self.calibration._asdict()

    @classmethod
    def from_parts(cls, layout: Layout, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        own = {name.removeprefix("design/"): arrays[name] for name in arrays if name.startswith("design/")}
        seasonality = TypeAdapter(Seasonality).validate_python(header["rhythm"])
        design = DESIGNS[header["design"]](seasonality, header["known"], header["history"], own)
        members = [
            Member.restore(about, arrays[f"member/{index}"]) for index, about in enumerate(header["members"])
        ]
        calibration = Calibration(*(arrays[name] for name in Calibration._fields))
        return cls(layout, header["ids"], design, members, Blend(*header["shares"]), calibration)

    def _trace(self, size: int) -> Any:
        """`_bounds` for `size` origins and any number of rows."""
        shapes = [None, len(self.layout.columns)], [None], [None], [None], [size], []
        types = tf.float64, tf.float64, tf.int32, tf.int32, tf.int32, tf.float64
        program = tf.function(lambda *given: self._bounds(Rows(*given[:4]), *given[4:]), autograph=False)
        return program.get_concrete_function(*map(tf.TensorSpec, shapes, types))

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
        forecast = terms.forecast(tf.cast(total, tf.float64) / max(len(self.members), 1), self.blend)
        half = self.calibration.half_width(terms.spread, level)
        return tf.stack([forecast, forecast - half, forecast + half])

    def _summed(self, members: list[Member], sequence: Tensor, context: Tensor) -> Tensor:
        widest = max((member.network for member in members), key=lambda network: network.units)
        envelope = self.design.envelope(widest)
        with tf.init_scope():
            stack = Stack(members, envelope, self.design.framing)
            weights, first = stack.state.average.numpy(), stack.settings.first.numpy()
        sequence = tf.repeat(sequence, len(members), 1)
        context = context if context is None else tf.repeat(context, len(members), 0)
        outputs = _compiled(envelope)(tf.constant(weights), sequence, context, tf.constant(first))
        return tf.reduce_sum(outputs, axis=0)

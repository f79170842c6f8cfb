"""A run's progress as Ray metrics, and as TensorBoard events."""

import tempfile
import time
from pathlib import Path
from typing import Any

from ..listing import Metric, flattened
from ..records import Candidate
from ..store.status import Counts, Status
from ..store.writer import RunWriter

# Prometheus sees each as ray_evotune_NAME, with the labels `run` and `kind`.
METRICS = {
    "candidates": "Candidates that have ended",
    "candidates_planned": "Candidates that the run will hold, if it has such a limit",
    "candidates_failed": "Candidates that failed or diverged",
    "candidates_running": "Candidates in training",
    "candidates_per_second": "Throughput since the attempt's first candidate",
    "best_loss": "Lowest loss so far",
    "best_score": "The same in the run's own metric and sign",
    "generation": "Newest generation",
    "exchanges": "Elite exchanges so far",
    "slots": "Workers ready to train",
    "busy_seconds": "Seconds that this attempt's workers have spent training",
    "seconds_left": "Expected time to the end",
    "waiting": "1 while the run waits for resources",
}
_UPLOAD_SECONDS = 10.0


class Metrics:
    def __init__(self, run: str, spec: dict[str, Any]) -> None:
        from ray.util.metrics import Gauge

        self._metric = Metric.of(spec)
        tags = {"run": run, "kind": spec["kind"]}
        self._gauges = {
            name: Gauge(f"evotune_{name}", description, tag_keys=tuple(tags)).set_default_tags(tags)
            for name, description in METRICS.items()
        }

    def publish(self, status: Status, rate: float) -> None:
        values = status.to_json() | {
            "best_score": self._metric(status.counts.best_loss),
            "candidates_planned": status.limits.planned,
            "candidates_failed": status.counts.failures,
            "candidates_running": status.activity.running,
            "candidates_per_second": rate,
            "waiting": status.status == "waiting",
        }
        for name, gauge in self._gauges.items():
            if values[name] is not None:
                gauge.set(float(values[name]))


class TensorBoard:
    """Writes to a scratch folder and copies from there, since the store may be a bucket."""

    def __init__(self, store: RunWriter, counts: Counts, attempt: int) -> None:
        from tensorboardX import SummaryWriter

        self._store, self._counts = store, counts
        self._scratch = tempfile.TemporaryDirectory()
        self._writer = SummaryWriter(self._scratch.name, filename_suffix=f".{attempt}")
        self._uploaded = time.monotonic()

    def record(self, candidate: Candidate) -> None:
        values = {
            f"loss/{candidate.population or 'all'}": candidate.loss,
            "loss/best": self._counts.best_loss,
        }
        values |= flattened(candidate.config, "config/")
        for tag, value in values.items():
            if isinstance(value, int | float):
                self._writer.add_scalar(tag, value, self._counts.candidates)
        if time.monotonic() - self._uploaded > _UPLOAD_SECONDS:
            self._writer.flush()
            self._upload()

    def close(self) -> None:
        self._writer.close()
        self._upload()
        self._scratch.cleanup()

    def _upload(self) -> None:
        self._uploaded = time.monotonic()
        for file in Path(self._scratch.name).iterdir():
            self._store.write_events(file.name, file.read_bytes())

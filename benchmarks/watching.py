"""What the pages of `evotune ui` cost for a long run, in CPU seconds of the server."""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from evotune.service import Client, TuneSpec
from evotune.service.experiments.tune.result import TuneResult
from evotune.service.records import Candidate
from evotune.service.store.runs import Order
from evotune.service.store.status import Counts
from evotune.service.store.writer import RunWriter
from evotune.service.ui.pages import Pages
from harness import header, row

NAMES = "abcdef"
PAGES = {
    "Overview": (["runs", "one"], {}),
    "Candidates": (["runs", "one", "candidates"], {}),
    "Candidates, filtered and sorted": (
        ["runs", "one", "candidates"],
        {"filter": ["a < 0.5"], "sort": ["b"]},
    ),
    "One candidate": (["runs", "one", "candidates", "c00007"], {}),
    "Two such runs compared": (["compare"], {"run": ["one", "two"]}),
    "Report": (["runs", "one", "report"], {}),
}


def store_run(client, name, count):
    """As a driver writes it, with a row at each candidate's start and end."""
    spec = TuneSpec(function="train.py:fit", space={key: {"low": 0.0, "high": 1.0} for key in NAMES})
    lease = client.store.begin(Order(name, spec.model_dump(mode="json")))
    writer, started, ended = RunWriter(lease), [], []
    for number, point in enumerate(np.random.default_rng(0).random((count, len(NAMES))).tolist(), 1):
        times = [datetime.fromtimestamp(number + part, UTC).isoformat() for part in (0, 0.9)]
        loss = sum(value**2 for value in point)
        config = dict(zip(NAMES, point, strict=True))
        started.append(Candidate(f"c{number:05d}", config, "de", 1 + number // 20, started=times[0]))
        end = {"status": "finished", "loss": loss, "finished": times[1], "seconds": 0.9}
        ended.append(replace(started[-1], **end, details={"metrics": {"loss": loss, "size": point[0]}}))
    writer.record_candidates(started + ended)
    best = min(ended, key=lambda candidate: candidate.rank)
    winner = {"config": best.config, "id": best.id, "score": best.loss, "validation": best.details["metrics"]}
    writer.publish(TuneResult(metric="loss", mode="min", **winner).to_json())
    lease.renew(status="finished", counts=Counts(count))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=10_000)
    count = parser.parse_args().candidates
    with tempfile.TemporaryDirectory() as folder:
        client = Client(storage=folder)
        for name in ("one", "two"):
            store_run(client, name, count)
        header("Page", "First visit, s", "Later, s", "kB")
        for title, request in PAGES.items():
            seconds = []
            for _ in range(4):
                began = time.process_time()
                # A new site each time, so that the store is read afresh.
                page = Pages(client).render(*request)
                seconds.append(time.process_time() - began)
            row(
                title, f"{seconds[0]:.2f}", f"{statistics.median(seconds[1:]):.2f}", f"{len(page) / 1000:.0f}"
            )


if __name__ == "__main__":
    main()

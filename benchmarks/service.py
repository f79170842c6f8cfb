"""What the service itself costs: queries, idle slots, the driver's time a trial, and many runs."""

import os
import statistics
import subprocess
import tempfile
import time
from datetime import datetime
from pathlib import Path

import psutil
from evotune.service import Client, TuneSpec
from evotune.service.cluster import standing
from evotune.service.records import Candidate
from evotune.service.store.runs import Order
from evotune.service.store.status import Counts
from evotune.service.store.writer import RunWriter
from harness import SERIES, columns, command, header, parser, row, timed

SLEEPER = """
import time

def sleep(config):
    time.sleep(config["seconds"])
    return sum(config[name] ** 2 for name in "abcd")
"""


def sleeper(home, seconds, **options):
    (home / "sleeper.py").write_text(SLEEPER)
    space = {name: {"low": -1.0, "high": 1.0} for name in "abcd"} | {"seconds": seconds}
    return TuneSpec(function=f"{home}/sleeper.py:sleep", space=space, **options)


def moment(text):
    return datetime.fromisoformat(text).timestamp()


def busy_share(candidates, slots, start):
    """The share of the slots' time spent training, from `start` until the last candidate began."""
    end = max(moment(candidate.started) for candidate in candidates)
    spans = ((moment(c.finished) - c.seconds, moment(c.finished)) for c in candidates)
    return sum(max(0, min(end, last) - max(start, first)) for first, last in spans) / (slots * (end - start))


def queries(home, data):
    store = Client().store
    config = {"units": 64, "learning_rate": 0.003, "lookback": 96, "network": "lstm"}
    for number in range(1000):
        lease = store.begin(Order(f"run{number}", {"kind": "search", "target": "oxygen"}))
        count = 10_000 if number == 0 else 1
        writer = RunWriter(lease)
        for status, loss in (("running", None), ("finished", 0.5)):
            rows = [
                Candidate(f"c{n}", config, "de", n // 20, 10, status=status, loss=loss) for n in range(count)
            ]
            writer.record_candidates(rows)
        writer.publish({"config": config})
        lease.renew(status="finished", counts=Counts(count))
    for arguments, scale in (
        (["--help"], ""),
        (["search", "--help"], ""),
        (["best", "run0"], ", 10,000 candidates"),
        (["status", "run0"], ", 10,000 candidates"),
        (["trials", "run0", "--json"], ", 10,000 candidates"),
        (["list"], ", 1,000 runs"),
    ):
        seconds = statistics.median(timed(**command(home, *arguments))[0] for _ in range(5))
        row(f"`evotune {' '.join(arguments).replace('run0', 'NAME')}`{scale}", f"{seconds:.2f} s")


def slots(home, data):
    os.environ["EVOTUNE_CPUS"] = "16"
    run = Client().submit(sleeper(home, 2.0, trials=480))
    all_up = next(time.time() for state, _ in run.watch() if state.activity.slots == 16)
    share = busy_share(run.wait().candidates(), 16, all_up)
    row("16 logical slots busy, with trials that sleep 2 s", f"{share:.1%}")
    row("Actors started for them", run.status().actor_starts)
    del os.environ["EVOTUNE_CPUS"]


def driver(home, data):
    for strategy in ("textbook", "screened"):
        run, marks = Client().submit(sleeper(home, 0.0, trials=2100, strategy=strategy)), []
        while len(marks) < 2:
            status = run.status()
            if status.status not in ("starting", "running"):
                raise SystemExit(f"The run is {status.status}: {status.message}")
            if status.candidates >= (100, 1900)[len(marks)]:
                process = psutil.Process(status.pid)
                marks.append((status.candidates, sum(process.cpu_times()[:2]), process.memory_info().rss))
            time.sleep(0.1)
        run.wait()
        count, cpu, memory = (last - first for first, last in zip(*marks, strict=True))
        row(
            f"Driver CPU a trial, {strategy} search",
            f"{1000 * cpu / count:.1f} ms, so {count / cpu:.0f} trials/s",
        )
        row(f"Driver memory gained a trial, {strategy} search", f"{memory / count / 1024:.1f} KiB")


def crowd(home, data):
    file = data / "series" / SERIES["airline"][0]
    standing.up()
    try:
        began = time.perf_counter()
        search = ["search", file, *columns("airline"), "--horizon", 12, "--trials", 4]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        commands = [subprocess.Popen(**command(home, *search, "--seed", n), **quiet) for n in range(10)]
        finished = [process.wait() for process in commands].count(0)
        row("Ten searches submitted at once", f"{finished} finished in {time.perf_counter() - began:.0f} s")
    finally:
        standing.down()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (queries, slots, driver, crowd)}
    options = parser(__doc__)
    options.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    given = options.parse_args()
    header("Measure", "Result")
    for name in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["EVOTUNE_HOME"] = scratch
            parts[name](Path(scratch), given.data)

"""CPU time and memory of the reader on clean rows, beside pandas, and the start-up of `evotune inspect`.

python benchmarks/reading.py --data ../shared/data
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

# Each runs in a fresh process, which times the call alone and reports its own peak memory.
READERS = {
    "pandas": ("import pandas as pd", "len(pd.read_csv(path, parse_dates=['time']))"),
    "evotune": (
        "from evotune.service.reading.reader import ReadOptions, read_series; import pandas",
        "len(read_series(path, ReadOptions(target='oxygen')).values)",
    ),
}
MEASURE = """
import json, re, sys, time
{imports}
path = sys.argv[1]
cpu = time.process_time()
rows = {call}
cpu = time.process_time() - cpu
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps([rows, cpu, peak]))
"""


def write_clean_file(path, rows):
    random = np.random.default_rng(0)
    table = {"time": np.datetime64("2015-01-01T00:00:00") + 60 * np.arange(rows)}
    for name, level in {"oxygen": 8, "temperature": 15, "ph": 7, "conductivity": 400}.items():
        table[name] = random.normal(level, level / 10, rows).round(2)
    pyarrow.csv.write_csv(pa.table(table), path)


def measure(reader, path, rows):
    imports, call = READERS[reader]
    command = [sys.executable, "-c", MEASURE.format(imports=imports, call=call), str(path)]
    read, *figures = json.loads(subprocess.check_output(command))
    if read != rows:
        raise SystemExit(f"{reader} read {read} of {rows} rows")
    return figures


def inspect_seconds(path, repeats):
    command = [Path(sys.executable).with_name("evotune"), "inspect", path, "--json"]
    seconds = []
    for _ in range(repeats):
        before = os.times()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        after = os.times()
        seconds.append(
            after.children_user + after.children_system - before.children_user - before.children_system
        )
    return min(seconds)


def history_milliseconds(path):
    import pandas as pd
    from evotune.service.reading.reader import ReadOptions, read_history, read_series

    frame = pd.read_csv(path, parse_dates=["time"])
    layout = read_series(frame, ReadOptions(target="oxygen")).layout
    seconds = []
    for _ in range(200):
        start = time.process_time()
        read_history(frame, layout)
        seconds.append(time.process_time() - start)
    return 1000 * statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="also time `inspect` on each file of its exports/ folder")
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 1_500_000, 5_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print("| Rows | pandas CPU s | evotune CPU s | ratio | pandas MiB | evotune MiB | ratio |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "clean.csv"
        for rows in arguments.rows:
            write_clean_file(path, rows)
            runs = [[measure(reader, path, rows) for reader in READERS] for _ in range(arguments.repeats)]
            # The best run of each: on a virtual machine, first touching memory can cost more than reading.
            theirs, ours = np.min(runs, axis=0)
            cpu, memory = ours / theirs
            print(
                f"| {rows:,} | {theirs[0]:.2f} | {ours[0]:.2f} | {cpu:.2f} "
                f"| {theirs[1]:.0f} | {ours[1]:.0f} | {memory:.2f} |",
                flush=True,
            )
        write_clean_file(path, 3000)
        print("\n| Small inputs | CPU time |\n|---|---|")
        print(f"| History for a forecast, DataFrame of 3,000 rows | {history_milliseconds(path):.1f} ms |")
        seconds = inspect_seconds(path, arguments.repeats)
        print(f"| `evotune inspect`, 3,000 clean rows | {seconds:.2f} s |", flush=True)
    if arguments.data:
        files = [path for path in (arguments.data / "exports").iterdir() if path.suffix != ".json"]
        seconds, slowest = max((inspect_seconds(path, arguments.repeats), path.name) for path in files)
        print(f"| `evotune inspect`, slowest of {len(files)} real exports (`{slowest}`) | {seconds:.2f} s |")


if __name__ == "__main__":
    main()

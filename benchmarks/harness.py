"""What the benchmarks of the search share: the public series, and timing a command."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

# name: file, target, features, horizon
SERIES = {
    "Lynchburg": (
        "do_usgs_lynchburg_reservoir_tx_2018.rdb.txt",
        "163511_00300",
        ["163509_00400", "163507_00010", "163510_63680", "163508_00095"],
        24,
    ),
    "Pennypack": (
        "do_usgs_pennypack_creek_pa_2023.csv",
        "121364_00300",
        ["121362_00400", "121360_00010", "277154_63680", "121361_00095"],
        24,
    ),
    "Pellicer": ("do_nerrs_pellicer_creek_fl_2019.csv", "DO_mgl", ["pH", "Temp", "Turb", "SpCond"], 24),
    "Seattle": ("tmax_seattle_1948_2017.csv", "max_temperature", [], 7),
    "ETTh1": ("ETTh1.csv", "OT", ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL"], 24),
    "airline": ("airline_passengers.csv", "Passengers", [], 12),
    "cars": ("car_sales_quebec.csv", "Sales", [], 12),
    "champagne": ("champagne_sales.csv", "Sales", [], 12),
    "Nottingham": ("nottingham_mean_temp.csv", "Temperature", [], 12),
}


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds series/")
    return parser


def read(data, name):
    from evotune.service.reading.options import ReadOptions
    from evotune.service.reading.reader import read_series

    file, target, features, _ = SERIES[name]
    return read_series(data / "series" / file, ReadOptions(target=target, features=tuple(features)))


def columns(name):
    """The options that name a series' columns."""
    _, target, features, _ = SERIES[name]
    return [
        "--target",
        target,
        *(word for feature in features or ["none"] for word in ("--feature", feature)),
    ]


def command(home, *arguments):
    """How to start evotune with its runs and its cache of compiled programs in `home`."""
    environment = os.environ | {"EVOTUNE_HOME": str(home), "EVOTUNE_CACHE": str(Path(home) / "cache")}
    return {"args": [sys.executable, "-m", "evotune.service", *map(str, arguments)], "env": environment}


def timed(**process):
    """A process's wall-clock seconds and its output."""
    began = time.perf_counter()
    ended = subprocess.run(**process, capture_output=True, text=True, check=False)
    if ended.returncode:
        sys.exit(ended.stderr[-3000:])
    return time.perf_counter() - began, ended.stdout


def evotune(home, *arguments):
    """A command's wall-clock seconds and its JSON document."""
    seconds, output = timed(**command(home, *arguments, "--json"))
    return seconds, json.loads(output)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))

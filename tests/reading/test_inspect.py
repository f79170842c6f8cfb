import json
import subprocess
import sys
from pathlib import Path

import cyclopts
import pytest
from evotune.service.cli.inspect import inspect

EXPORTS = Path(__file__).parents[3] / "shared/data/exports"
TRUTH = json.loads((EXPORTS / "truth.json").read_text()) if EXPORTS.is_dir() else {}
FILE = [
    "time,[bold]oxygen[/bold] :fire:,flow,[/]",
    ",mg/L,m3/s,",
    "2024-01-01 00:00,,2.5,a",
    "2024-01-01 01:00,8,3.5,b",
    "2024-01-01 02:00,-9999,1.5,c",
    "2024-01-01 03:00,7,2.5,d",
    "2024-01-01 04:00,9,2.25,e",
    "2024-01-01 04:00,9,2.25,e",
    "2024-01-01 05:00,12,4.5,f",
]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        cyclopts.App(default_command=inspect, result_action="return_value")([*map(str, arguments)])
        return capsys.readouterr().out

    return run


def test_json_counts_rows_as_written_and_the_grid_as_repaired(run, save):
    found = json.loads(run(save(FILE), "--target", "oxygen", "--feature", "flow", "--json"))
    assert (found["rows"], found["start"], found["end"]) == (7, "2024-01-01T00:00:00", "2024-01-01T05:00:00")
    assert (found["target"]["valid"], found["target"]["mean"], found["target"]["unit"]) == (5, 9, "mg/L")
    assert (found["step"], found["repeats"], found["features"]) == ("1 hour", 1, ["flow"])
    assert found["grid"]["rows"] == 5
    assert found["grid"]["longest_gaps"] == [{"start": "2024-01-01T02:00:00", "rows": 1}]


def test_no_target_is_needed(run, save):
    found = json.loads(run(save(FILE), "--json"))
    assert found["target"] is None
    assert [column["role"] for column in found["columns"]] == ["time", "measurement", "measurement", "unused"]


def test_names_are_shown_as_text_not_markup(run, save):
    shown = run(save([FILE[0].replace("flow", "flow\x1b[2J"), *FILE[1:]]), "--target", "oxygen")
    for text in ("[bold]oxygen[/bold] :fire:", "[/]", "1 hour", "-9999 taken as 'no reading' in 1 row"):
        assert text in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("service.cli.inspect", {"numpy", "pandas", "pyarrow"}),
        ("trainables.series", {"pandas", "pyarrow"}),
        ("service.reading.overview", {"ray", "tensorflow"}),
    ],
)
def test_imports_stay_light(module, heavy):
    code = f"import sys, evotune.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not heavy & set(loaded.split())


@pytest.mark.skipif(not TRUTH, reason="the public logger exports are not in ../shared/data/exports")
@pytest.mark.parametrize("name", TRUTH or ["exports"])
def test_real_exports(run, name):
    truth = TRUTH[name]
    found = json.loads(run(EXPORTS / name, "--target", truth["target"], "--json"))
    found |= {"valid": found["target"]["valid"], "mean": round(found["target"]["mean"], 4)}
    keys = ("rows", "start", "end", "valid", "mean")
    assert {key: found[key] for key in keys} == {key: truth[key] for key in keys}


def test_one_option_takes_several_columns(run, save):
    rows = [f"2024,134,{hour * 100},{hour % 3},{hour % 4},{hour % 5}" for hour in range(24)]
    file, target = save(["Year,DOY,PST,light,a,b", *rows]), ["--target", "light", "--json"]
    found = json.loads(run(file, "--time", "Year", "DOY", "PST", "--feature", "b", "a", *target))
    assert (found["end"], found["features"]) == ("2024-05-13T23:00:00", ["b", "a"])

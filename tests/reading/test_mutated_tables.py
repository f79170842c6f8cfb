"""Whatever is done to a table, it is read or refused with a message. Any other exception fails the test."""

import json
import random
from contextlib import suppress

import pandas as pd
import pytest
from evotune.service.reading.options import ReadOptions
from evotune.service.reading.overview import overview
from evotune.service.reading.reader import read_history, read_series
from evotune.trainables.errors import InputError

CELLS = [
    *(
        "",
        " ",
        "NA",
        "x",
        "time",
        "Year",
        "Month",
        "hour",
        "min",
        "id",
        "F_x",
        "x QC",
        "#",
        "=",
        "[",
        '"',
        "é",
    ),
    *(
        "0",
        "1",
        "99",
        "-9999",
        "1,5",
        "1.234",
        "1e400",
        "1e308",
        "-inf",
        "9" * 25,
        "²",
        "<-3>",
        "12:00",
        "PM",
    ),
    *("2024", "202401", "1700000000", "45000.5", "2024-02-30", "01/02/03", "0001-01-01", "9999-12-31", "Jan"),
    *("2024-01-01T00:00+99:99", "2024-W60", "2024-01-01 00:00:00.000001", "agency_cd\tsite_no\t"),
]
TIMES = {
    "time": ["%F %R", "%FT%T+01:00", "%d.%m.%y %I:%M %p", "%Y%m%d%H%M", "%b %Y", "%j"],
    "Date|Time": ["%m/%d/%Y|%R", "%Y%m%d|%H%M"],
    "Year|Month|Day|Hour": ["%Y|%m|%d|%H"],
}


def mutated_table(draw):
    names = draw.choice(list(TIMES))
    form = draw.choice(TIMES[names])
    times = pd.date_range("2024-01-13", periods=draw.choice([1, 3, 30]), freq=draw.choice(["h", "D", "BME"]))
    rows = [[*names.split("|"), "x", "y", "id"]]
    rows += [
        [*time.strftime(form).split("|"), f"{draw.random():.2f}", str(draw.randrange(9)), "a"]
        for time in times
    ]
    for _ in range(draw.randint(1, 4)):
        at, cell = draw.randrange(len(rows)), draw.choice(CELLS)
        column = draw.randrange(len(rows[at]) or 1)
        match draw.randrange(7):
            case 0:
                rows[at][column : column + 1] = [cell]
            case 1:
                rows[0][column : column + 1] = [draw.choice([cell, *rows[0]])]
            case 2:
                rows[1:] = [[*row[:column], cell, *row[column + 1 :]] for row in rows[1:]]
            case 3:
                rows[at:] = [row[:column] + row[column + 1 :] for row in rows[at:]]
            case 4:
                rows.insert(at, draw.choices(CELLS, k=draw.randrange(7)))
            case 5:
                rows.insert(at, list(draw.choice(rows)))
            case 6:
                rows = [list(cells) for cells in zip(*filter(None, rows), strict=False)] or rows
    return rows


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(8))
def test_a_mutated_table_is_read_or_refused(save, seed):
    draw = random.Random(seed)
    for _ in range(40):
        rows, separator, width = mutated_table(draw), draw.choice(",;\t "), draw.choice([0, 0, 20])
        source = save([separator.join(cell.rjust(width) for cell in row) for row in rows])
        if draw.random() < 0.2:
            source = pd.DataFrame([dict(zip(rows[0], row, strict=False)) for row in rows[1:]])
        choices = [{}, {"target": "x"}, {"target": "x", "id": "id"}, {"target": "x", "known": ["y", "id"]}]
        options = ReadOptions(
            **draw.choice([*choices, {"time": rows[0][:2]}, {"target": "x", "step": "1month"}])
        )
        with suppress(InputError):
            json.dumps(overview(source, options), allow_nan=False)
            read_history(source, read_series(source, options).layout)

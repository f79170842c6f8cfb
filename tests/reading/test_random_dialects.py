import csv
import gzip
import io

import numpy as np
import pandas as pd
from evotune.trainables.errors import InputError
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=200, suppress_health_check=list(HealthCheck)
)
DATES = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%m/%d/%y",
    "%d %b %Y",
    "%b %d, %Y",
    "%Y%m%d",
]
CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M:%S %p", "%H.%M.%S"]
PREAMBLES = [
    [],
    [["Station report"], []],
    [["Serial", "20089"], ["Start", "2020-01-05"], ["Gain", "1.5", "2"]],
]
FOOTERS = [[], [[], ["End of data"]], [["Mean", "", "3", "4"]]]


@st.composite
def files(draw):
    """A series, and its bytes in some dialect."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    start = pd.Timestamp(draw(st.dates(pd.Timestamp("1975").date(), pd.Timestamp("2035").date())))
    times = pd.date_range(start, periods=draw(st.integers(40, 90)), freq=pick("90min", "6h", "D", "7D"))
    values = (random.normal(pick(0, 30), 10, (len(times), 2)) * [1, pick(1, 100)]).round(pick(1, 2))
    absent = random.random(len(times)) < pick(0, 0.15)
    absent[[0, -1]] = False
    values[absent, 0] = np.nan

    marks = str.maketrans(*pick((".,", ".,"), (".,", ",."), (".,", ", ")))
    grouping, missing = pick("", ","), pick("", "NA", "NaN", "-9999", "---", "#N/A", None)
    date, clock = pick(*DATES), pick(*CLOCKS)
    names, forms = pick(
        (["Timestamp"], [f"{date} {clock}"]),
        (["Date", "Time"], [date, clock]),
        (["Year", "Month", "Day", "Hour", "Minute"], ["%Y", "%m", "%d", "%H", "%M"]),
    )
    rows = [
        [time.strftime(form) for form in forms]
        + [missing if np.isnan(value) else f"{value:{grouping}}".translate(marks) for value in row]
        for time, row in zip(times, values, strict=True)
    ]
    rows = [row for row in rows if None not in row]
    rows = pick(rows, rows[::-1], [rows[at] for at in random.permutation(len(rows))])
    units = pick([], [[""] * len(names) + ["°C", "µS/cm"]])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=pick(*",;\t|"),
        lineterminator=pick("\n", "\r\n"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows([*pick(*PREAMBLES), [*names, "Temp", "Cond"], *units, *rows, *pick(*FOOTERS)])
    content = text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16", "cp1252"))
    if missing is None:
        values[absent] = np.nan
    return times, values, pick(content, gzip.compress(content, mtime=0))


@seeded
@given(files())
def test_a_series_in_any_dialect_reads_back(read, file):
    times, values, content = file
    series = read(content, target="temp")
    assert_array_equal(series.times, times)
    assert_array_equal(series.values, values)


@seeded
@given(files(), st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(read, file, data):
    content = bytearray(file[2])
    for _ in range(data.draw(st.integers(1, 6))):
        at = data.draw(st.integers(0, len(content)))
        content[at : at + data.draw(st.sampled_from([0, 1, 9, 9999]))] = data.draw(
            st.sampled_from(
                [b"", b'"', b"\n", b"\r", b",", b";", b"9999999999", b"e400", b"\xff", b":", b"-"]
            )
        )
    try:
        series = read(bytes(content), target="temp")
    except InputError:
        return
    assert np.all(np.diff(series.times).astype(int) > 0)
    assert not np.isinf(series.values).any()

import numpy as np
import pandas as pd
import pytest
from evotune.service.reading.options import ReadOptions
from evotune.service.reading.overview import overview
from evotune.service.reading.reader import read_history
from evotune.trainables.errors import InputError
from evotune.trainables.series import Layout
from numpy.testing import assert_array_equal

TIMES = pd.date_range("1999-05-13 08:00", periods=12, freq="h")
MONTHS = pd.date_range("2019-07", periods=12, freq="MS")
VALUES = np.random.default_rng(0).uniform([10, 1, 20, 990], [19, 9, 60, 1020], (12, 4)).round(1)
ROWS = [f"{t:%d/%m/%y  %H:%M}{a:7}{b:6}{c:6}{d:9}" for t, (a, b, c, d) in zip(TIMES, VALUES, strict=True)]
TIGHT = "  Date     Time   Temp   Dew Speed      Bar"
MONTHLY = [f" {t.year} {t.month:4}{a:8}{b:7}" for t, (a, b, *_) in zip(MONTHS, VALUES, strict=True)]


def assert_columns(series, names, values=VALUES, times=TIMES):
    assert series.layout.columns == tuple(names)
    assert_array_equal(series.values, values)
    assert_array_equal(series.times, times)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ([TIGHT], ["Temp", "Dew", "Speed", "Bar"]),
        (["# station 4", "#" + TIGHT[1:]], ["Temp", "Dew", "Speed", "Bar"]),
        (["Timestamp         Temp   Dew Speed  Air Bar"], ["Temp", "Dew", "Speed", "Air Bar"]),
        (
            ["                   Air  Soil  Wind", "  Date     Time   Temp  Temp Speed      Bar", "-" * 43],
            ["Air Temp", "Soil Temp", "Wind Speed", "Bar"],
        ),
    ],
)
@pytest.mark.parametrize("gap", ["  ", " "])
def test_names_are_matched_by_position(read, header, names, gap):
    rows = [row[:8] + gap + row[10:15] + " " * (2 - len(gap)) + row[15:] for row in ROWS]
    assert_columns(read([*header, *rows], target=names[0]), names)


def test_a_twelve_hour_clock_that_fills_its_column(read):
    clocks = [f"{t.hour % 12 or 12}:00{'ap'[t.hour > 11]}" for t in TIMES]
    rows = [f"{row[:8]}{clock:>7}{row[15:]}" for row, clock in zip(ROWS, clocks, strict=True)]
    assert_columns(read([TIGHT, *rows], target="Temp"), ["Temp", "Dew", "Speed", "Bar"])


def test_left_aligned_names(read):
    rows = [f"{t:%FT%R}  {a:<7}{b:<10}{c}" for t, (a, b, c, _) in zip(TIMES, VALUES, strict=True)]
    series = read(["Time              T high T low day Wind", *rows], target="T high")
    assert_columns(series, ["T high", "T low day", "Wind"], VALUES[:, :3])


@pytest.mark.parametrize("blank", [[3], range(2, 10), range(12)])
def test_a_blank_cell_does_not_take_the_next_value(read, blank):
    rows = [row[:22] + " " * 6 + row[28:] if at in blank else row for at, row in enumerate(ROWS)]
    series = read([TIGHT.replace("Speed", " Wind"), *rows], target="Temp", features=["Wind", "Bar"])
    assert_columns(series, ["Temp", "Wind", "Bar"], VALUES[:, [0, 2, 3]])


def test_units_are_matched_by_position_and_footnotes_ignored(read):
    rows = [row + mark for row, mark in zip(MONTHLY, ["", "#", "*", "#  Provisional"] * 3, strict=True)]
    series = read(["Oxford", " yyyy   mm    tmax    sun", "              degC  hours", *rows], target="tmax")
    assert_columns(series, ["tmax", "sun"], VALUES[:, :2], MONTHS)
    assert series.layout.unit == "degC"


def test_names_that_do_not_line_up_are_never_shifted(read):
    series = read(["Date  Time  Temp  Dew Speed  Bar", *ROWS], target="Temp")
    assert_columns(series, ["Temp", "Dew", "Speed", "Bar"])
    series = read(["Date  Time  Temp  Dew  Bar", *ROWS], target="column 3")
    assert_columns(series, [f"column {n}" for n in range(3, 7)])


@pytest.mark.parametrize(
    "lines",
    [
        ["# monthly means", "#             mean   days", "#            level   seen", *MONTHLY],
        ["[Channel 1 of 2]", "  Lowest value    =0.000    m", "[Data]", "12", *MONTHLY],
        [
            "#  (-9 means no data;  1 or more is real)",
            "#",
            "#             mean",
            "#     level   seen",
            *MONTHLY,
        ],
        ["# all of these vary", "#", "# so", "#", *(" ".join(row.split()) for row in MONTHLY)],
        ["# level,days", *(",".join(row.split()) for row in MONTHLY)],
        ["Serial,4711", *(",".join(row.split()) for row in MONTHLY)],
        MONTHLY,
    ],
)
def test_columns_without_enough_names_are_numbered(read, lines):
    assert_columns(read(lines, target="column 3"), ["column 3", "column 4"], VALUES[:, :2], MONTHS)


def test_a_date_and_its_clock_are_numbered_as_two_columns(read):
    rows = [f"{t:%Y/%m/%d %T}{a:12}{b:12}" for t, (a, b, *_) in zip(TIMES, VALUES, strict=True)]
    series = read(["[Setup]", "  Span     =20.000    m", "[Data]", "12", *rows], target="column 3")
    assert_columns(series, ["column 3", "column 4"], VALUES[:, :2])


def test_a_model_of_the_first_release_keeps_the_columns_it_learnt(save):
    stored = {"target": "Temp", "time": ["Date", "column 2"], "step": {"count": 3_600_000_000}}
    history = read_history(save([TIGHT, *ROWS]), Layout.model_validate(stored))
    assert_columns(history, ["Temp"], VALUES[:, 1:2])


def test_a_new_model_reads_its_history_by_position(read, save):
    layout = read([TIGHT, *ROWS], target="Temp", features=()).layout
    layout = Layout.model_validate_json(layout.model_dump_json())
    assert_columns(read_history(save([TIGHT, *ROWS[-2:]]), layout), ["Temp"], VALUES[-2:, :1], TIMES[-2:])


def test_one_name_on_numbers_and_on_text(read):
    rows = [f"{t},{a},NW" for t, a in zip(TIMES, VALUES[:, 0], strict=True)]
    assert_columns(read(["time,wind,wind", *rows]), ["wind (1)"], VALUES[:, :1])


@pytest.mark.parametrize(
    ("names", "layout"),
    [
        ("Country,Code,2019,2020,2021,2022", "years across"),
        ("Country,Code,2019 [YR2019],2020 [YR2020],2021 [YR2021],2022 [YR2022]", "years across"),
        ("Country,Code,1/22/20,1/23/20,1/24/20,1/25/20", "dates across"),
    ],
)
@pytest.mark.parametrize("target", [None, "Land 1"])
def test_time_across_the_top_is_refused_by_name(read, names, layout, target):
    rows = [f"Land {n},L{n}," + ",".join(map(str, row)) for n, row in enumerate(VALUES)]
    with pytest.raises(InputError, match=layout):
        read(["Source,made up", "", names, *rows], target=target)


def test_a_year_by_month_table_is_not_twelve_series(read):
    frame = pd.DataFrame(np.tile(VALUES, 3), pd.Index(range(2001, 2013), name="Year"), MONTHS.strftime("%b"))
    for text in (frame.to_csv(), frame.to_csv(header=[*map(str, range(1, 13))]), frame.to_csv(header=False)):
        with pytest.raises(InputError, match="year by month"):
            read(text)
    assert_array_equal(read(frame.to_csv(), target="Jul").values[:, 0], VALUES[:, 0])


def test_wavelengths_as_names_are_not_years(read):
    frame = pd.DataFrame(VALUES, TIMES, ["1900", "1905", "1910", "1915"])
    assert_columns(read(frame, target="1900"), frame.columns)


def usgs_site(site, columns, rows):
    described = {
        "00300": "Dissolved oxygen, water, milligrams per liter",
        "00010": "Temperature, degrees Celsius",
    }
    names = "".join(f"\t{site}{n}_{code}\t{site}{n}_{code}_cd" for n, code in enumerate(columns))
    return [
        f"# Data provided for site 0{site}",
        *(f"#    {site}{n}   {code}     {described[code]}" for n, code in enumerate(columns)),
        f"agency_cd\tsite_no\tdatetime{names}",
        "5s\t15s\t20d" + "\t14n\t10s" * len(columns),
        *(
            f"USGS\t0{site}\t{TIMES[at]:%F %R}" + "".join(f"\t{values[at]}\tP" for values in columns.values())
            for at in range(rows)
        ),
    ]


FIRST = usgs_site(111, {"00300": VALUES[:, 0]}, 2)
SECOND = usgs_site(222, {"00010": VALUES[:, 2], "00300": VALUES[:, 1]}, 12)


def test_a_usgs_column_is_found_by_its_description(save):
    target = overview(save(SECOND), ReadOptions(target="oxygen"))["target"]
    assert (target["name"], target["unit"]) == ("2221_00300", "milligrams per liter")


@pytest.mark.parametrize("target", ["oxygen", "1110_00300", "2221_00300"])
def test_every_site_of_a_usgs_file_is_read(read, save, target):
    series = read(FIRST + SECOND, target=target, id="site_no")
    assert [segment.id for segment in series.segments] == ["0111", "0222"]
    assert_array_equal(series.values[:, 0], [*VALUES[:2, 0], *VALUES[:, 1]])
    assert_array_equal(read_history(save(SECOND), series.layout).values[:, 0], VALUES[:, 1])
    with pytest.raises(InputError, match="--id 'site_no'"):
        read(FIRST + SECOND, target=target)

import numpy as np
import pandas as pd
import pytest
from evotune.trainables.errors import InputError
from numpy.testing import assert_array_equal

HOURS = pd.date_range("2023-12-30 21:00", periods=80, freq="h")
DAYS = pd.date_range("2023-11-25", periods=80)
MONTHS = pd.date_range("1958-03", periods=40, freq="MS")


def lines(names, stamps):
    return [f"{names};x", *(f"{stamp};{n * 7 % 11}.5" for n, stamp in enumerate(stamps))]


def written(times, form):
    return [form(time) if callable(form) else time.strftime(form) for time in times]


@pytest.mark.parametrize(
    ("times", "names", "form"),
    [
        (HOURS, "t", "%Y-%m-%dT%H:%M:%S.000Z"),
        (HOURS, "t", "%Y-%m-%d %H:%M:%S-05:00"),
        (HOURS, "t", "%Y/%m/%d %H:%M EST"),
        (HOURS, "t", "%d.%m.%Y %H:%M:%S,000"),
        (HOURS, "t", "%d.%m.%Y %H.%M"),
        (HOURS, "t", "%m/%d/%y %I:%M:%S %p"),
        (HOURS, "t", "%m/%d/%Y %I %p"),
        (HOURS, "t", "%y-%m-%d %H:%M"),
        (HOURS, "t", "%d-%b-%y %H:%M"),
        (HOURS, "t", "%d%b%Y:%H:%M:%S"),
        (HOURS, "t", "%B %d, %Y at %I:%M%p"),
        (HOURS, "t", "%a %b %d %H:%M:%S UTC %Y"),
        (HOURS, "t", "%a, %d %b %Y %H:%M:%S +0100"),
        (HOURS, "t", "%H:%M %d/%m/%Y"),
        (HOURS, "t", "%Y%m%dT%H%M"),
        (HOURS, "t", "%Y%m%d:%H%M"),
        (HOURS, "t", "%Y-%m-%d_%H-%M-%S"),
        (HOURS, "t", "%Y年%m月%d日 %H:%M"),
        (HOURS, "t", "%d.%m.%Y %H:%M - %d.%m.%Y %H:59"),
        (HOURS, "t", lambda t: f"{t.month}/{t.day}/{t.year}" + f" {t.hour}:00" * bool(t.hour)),
        (HOURS, "t", lambda t: f"{t:%Y-%m-%d %H:%M}" if t.day % 2 else f"{t:%d/%m/%Y %H:%M}"),
        (HOURS, "MESS_DATUM", "%Y%m%d%H"),
        (HOURS, "TIMESTAMP_START", "%Y%m%d%H%M"),
        (HOURS, "t", lambda t: int(t.timestamp())),
        (HOURS, "epoch", lambda t: int(t.timestamp()) * 1000),
        (HOURS, "time", lambda t: t.value),
        (HOURS, "Date", lambda t: f"{t.timestamp() / 86400 + 25569:.6f}"),
        (HOURS, "Date;Time", "%d/%m/%Y;%H.%M.%S"),
        (HOURS, "Time;Date", "%I:%M %p;%m/%d/%Y"),
        (HOURS, "Date;Time;AM/PM", "%m/%d/%Y;%I:%M;%p"),
        (HOURS, "Date;Time", lambda t: f"{t:%Y%m%d};{t.hour * 100}"),
        (HOURS, "Date;Time", lambda t: f"{t:%Y-%m-%d};{t.hour / 24}"),
        (HOURS, "Date;Hour", lambda t: f"{t - pd.Timedelta('1h'):%Y-%m-%d};{t.hour or 24}"),
        (HOURS, "Date;Time", lambda t: f"{t - pd.Timedelta('1h'):%d-%m-%Y};{t.hour or 24:02}:00:00"),
        (HOURS, "year;month;day;hour", "%Y;%m;%d;%H"),
        (HOURS + pd.Timedelta("50min"), "#YY;MM;DD;hh;mm", "%Y;%m;%d;%H;%M"),
        (HOURS, "Date;Time", lambda t: f"{t:%Y-%m-%d}" * (t.hour == 0 or t == HOURS[0]) + f";{t:%H:%M}"),
        (HOURS + pd.Timedelta("30min"), "Date;Time", "%Y-%m-%d;%H.%M"),
        (HOURS, "Date;Time", lambda t: f"{t:%m/%d/%y;%I:%M} {'ap'[t.hour > 11]}"),
        (HOURS + pd.Timedelta("30min"), "Date;Time", "%Y-%m-%d;%H.%M.%S"),
        (DAYS, "Date", "%d%m%Y"),
        (DAYS, "Date", "%y%m%d"),
        (HOURS, "Year;DOY;HHMM", "%Y;%j;%H%M"),
        (HOURS, "exported;when", "2024-05-01;%Y-%m-%d %H:%M"),
        (pd.date_range("2024-01-01", periods=50, freq="250ms"), "t", "%m/%d/%Y %H:%M:%S.%f"),
        (DAYS, "day", "%Y%m%d"),
        (DAYS, "t", lambda t: f"{t:%A}, {t.day}th {t:%B %Y}"),
        (DAYS, "Datum", lambda t: f"{t:%d. %b %Y}".replace("Dec", "Dez")),
        (DAYS, "Day;Month;Year", "%d;%b;%Y"),
        (DAYS, "date;sunrise", "%Y-%m-%d;07:%d"),
        (pd.bdate_range("2024-01-01", periods=40), "t", "%d/%m/%Y"),
        (MONTHS, "t", "%b-%y"),
        (MONTHS, "t", "%m/%Y"),
        (MONTHS, "t", "%YM%m"),
        (MONTHS, "t", "%d/%m/%Y"),
        (MONTHS, "t", "%m/%d/%Y"),
        (MONTHS, "period", "%Y%m"),
        (MONTHS, "Year;Month", "%Y;%B"),
        (MONTHS, "time", lambda t: f"{t.year + (t.month - 1) / 12:.4f}"),
        (pd.date_range("2020-01-31", periods=30, freq="ME"), "t", "%Y-%m-%d"),
        (pd.date_range("2001", periods=20, freq="QS"), "t", lambda t: f"{t.year} Q{t.quarter}"),
        (pd.date_range("2020-11-02", periods=20, freq="7D"), "t", "%G-W%V"),
        (pd.date_range("2020-11-02", periods=20, freq="7D"), "year;week", "%G;%V"),
        (pd.date_range("2020-11-02", periods=20, freq="28D"), "t", "%Y-%m-%d"),
        (pd.date_range("1700", periods=300, freq="YS"), "Year", "%Y"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_times_in_any_form(read, times, names, form):
    order = "mdy" if form == "%m/%d/%Y %H:%M:%S.%f" else None
    series = read(lines(names, written(times, form)), target="x", date_order=order)
    assert_array_equal(series.times, times)
    assert series.layout.features == ()


@pytest.mark.parametrize(("form", "order"), [("%d/%m/%Y %H:%M", "dmy"), ("%m/%d/%Y %H:%M", "mdy")])
def test_the_order_that_keeps_days_together_wins(read, form, order):
    times = pd.date_range("2024-02-03", periods=72, freq="h")
    series = read(lines("t", written(times, form)))
    assert_array_equal(series.times, times)
    assert series.layout.parsing.date_order == order


def test_dates_that_fit_both_orders_are_not_guessed(read):
    stamps = [f"01/{n:02}/2024" for n in range(1, 13)]
    with pytest.raises(InputError, match=r"'01/01/2024'.*--date-order dmy.*--date-order mdy"):
        read(lines("date", stamps))
    assert str(read(lines("date", stamps), date_order="dmy").layout.step) == "1 month"
    assert str(read(lines("Date (MM/DD/YYYY)", stamps)).layout.step) == "1 day"


@pytest.mark.parametrize(
    ("stamps", "options", "message"),
    [
        (written(DAYS, "%d/%m/%Y"), {"date_order": "mdy"}, "'25/11/2023' \\(line 2"),
        (written(DAYS[:40], "%d/%m/%Y") + written(DAYS[40:], "%m/%d/%Y"), {}, "all times one way"),
        (written(DAYS, "%d-%b"), {}, "no year"),
        ([f"day {n} of the trial" for n in range(9)], {}, "--time none"),
        (written(DAYS, "%Y-%m-%d"), {"time": "x"}, "cannot be both"),
    ],
)
def test_times_that_cannot_be_read_get_a_message(read, stamps, options, message):
    with pytest.raises(InputError, match=message):
        read(lines("date", stamps), target="x", **options)


def test_named_columns_override_the_search(read):
    file = lines("ordered;shipped", [f"{day:%F};{day + pd.Timedelta(days=3):%F}" for day in DAYS])
    assert read(file, time="shipped").times[0] == DAYS[3]
    assert_array_equal(read(lines("a;b;c", written(DAYS, "%Y;%m;%d")), time=["a", "b", "c"]).times, DAYS)
    assert_array_equal(read(file, time="none").times, np.arange(80))


def test_without_time_rows_are_steps_and_missing_readings_keep_their_place(read):
    series = read("a,b\n1.5,4\nNA,NA\n\n2.5,9\n1.25,7\nTotal,20\n", target="a")
    assert_array_equal(series.values, [[1.5, 4], [np.nan, np.nan], [2.5, 9], [1.25, 7]])
    assert_array_equal(series.times, np.arange(4))
    assert series.layout.step_seconds is None
    assert_array_equal(series.layout.times_after(series.times[-1], 2), [4, 5])


def test_elapsed_time_spaces_the_rows(read):
    series = read(lines("Time (s)", [0, 0.5, 1, 1.5, 2.5, 3, 3.5]))
    assert_array_equal(np.isnan(series.values[:, 0]), np.arange(8) == 4)
    assert series.layout.step is None


def test_a_measurement_in_the_range_of_years_or_unix_time_is_no_time(read):
    noise = np.random.default_rng(0).integers(0, 100, 50)
    for level in (1950, 1_600_000_000):
        frame = pd.DataFrame({"response time": level + noise, "x": noise % 7})
        assert read(frame, target="x").layout.time == ()


@pytest.mark.parametrize("as_text", [False, True])
def test_offsets_make_daylight_saving_seamless(read, as_text):
    times = pd.date_range("2023-10-28", periods=60, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"time": times, "x": np.arange(60.0) % 7})
    series = read(frame.to_csv(index=False) if as_text else frame, target="x")
    assert_array_equal(series.values[:, 0], frame.x)
    assert series.times[-1] == times[-1].tz_localize(None)


def test_local_midnights_stay_midnights_across_daylight_saving(read):
    times = pd.date_range("2023-10-20", periods=20, tz="Europe/Berlin")
    assert_array_equal(read(lines("t", times)).times, times.tz_localize(None))

import numpy as np
import pandas as pd
import pytest
from evotune.trainables.errors import InputError
from numpy.testing import assert_array_equal

NAN = np.nan


def lines(cells, other=None, separator="\t"):
    days = pd.date_range("2024-01-01", periods=len(cells)).strftime("%Y-%m-%d")
    columns = [["date", *days], ["x", *map(str, cells)]] + ([["other", *other]] if other else [])
    return [separator.join(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2", "1.234,5", "1.234"], [1.5, 2, 1234.5, 1234]),
        (["1,234", "12.5", "1,234,567", "12,34,567"], [1234, 12.5, 1234567, 1234567]),
        (["1 234,5", "1\u202f234", "1'234"], [1234.5, 1234, 1234]),
        (["0,123", "1,234", "2,345"], [0.123, 1.234, 2.345]),
        (["1,020", "987", "640", "702"], [1020, 987, 640, 702]),
        (["30.5", "31,5", "29.25"], [30.5, 31.5, 29.25]),
        (["$1,200.50", "-$3.00", "($4.25)", "$ 5"], [1200.5, -3, -4.25, 5]),
        (["12,50 €", "1.300,00 €", "-2,00 €"], [12.5, 1300, -2]),
        (["−1.5", "+2", "3.5-", "１２"], [-1.5, 2, -3.5, 12]),
        (["1,5E-3", "2E2", ",5"], [0.0015, 200, 0.5]),
        (["45%", "50 %", "7.5%"], [45, 50, 7.5]),
        (["0.4", "<0.1", "0.7"], [0.4, 0.1, 0.7]),
        (["143.9#", "7.5*", "2 †", "3.5[a]", "4.5 (p)", "6.5¹"], [143.9, 7.5, 2, 3.5, 4.5, 6.5]),
        (["900", "1.2k", "700", "750"], [900, NAN, 700, 750]),
        (["1", "NA", "#DIV/0!", "Ice", "--", "NAN", "-inf", "", "2"], [1, *[NAN] * 7, 2]),
    ],
)
def test_spellings(read, cells, expected):
    assert_array_equal(read(lines(cells), target="x").values[:, 0], expected)


def test_a_lone_column_of_decimal_commas(read):
    assert_array_equal(read("level\n1,5\n2,25\n3\n1,75\n").values[:, 0], [1.5, 2.25, 3, 1.75])


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["1,234", "2,345", "1,456"], "\t"),
        (["1.234", "2.345", "1.456"], ";"),
        (["1.234", "987", "640", "702"], ","),
        ([f"{1 + n % 7}.{100 + n}" for n in range(60)] + ["2,5"], "\t"),
    ],
)
def test_a_number_that_reads_both_ways_is_not_guessed(read, cells, separator):
    file = lines(cells, separator=separator)
    with pytest.raises(InputError, match=r"line 2.*--decimal comma.*--decimal point"):
        read(file, target="x")
    first = {read(file, target="x", decimal=mark).values[0, 0] for mark in ("comma", "point")}
    assert first == {float(cells[0].replace(",", ".")), float(cells[0].replace(",", "").replace(".", ""))}


@pytest.mark.parametrize(("other", "first"), [(["0,5", "1,5", "7,5"], 1.234), (["0.5", "1.5", "7.5"], 1234)])
def test_another_column_settles_the_decimal_mark(read, other, first):
    assert read(lines(["1,234", "2,345", "1,456"], other), target="x").values[0, 0] == first


def test_three_decimals_in_an_ordinary_file_are_decimals(read):
    assert read(lines(["7.477", "7.458", "7.448"], separator=","), target="x").values[0, 0] == 7.477


def test_many_unreadable_cells_stop_the_reader_until_they_are_explained(read):
    file = lines(["1.5", "E42", "E42", "E42", "2.5", "3.25", "1.25"])
    with pytest.raises(InputError, match=r"'E42' \(line 3.*--missing"):
        read(file, target="x")
    assert np.isnan(read(file, target="x", missing="E42").values).sum() == 3


def readings(low, high, code, times):
    values = np.random.default_rng(0).uniform(low, high, 300).round(1)
    values[5 : 5 + times] = code
    return pd.DataFrame({"x": values})


@pytest.mark.parametrize(
    ("low", "high", "code", "times"),
    [
        (-20, 35, -9999, 1),
        (-20, 35, -999.9, 280),
        (0, 90000, -999, 1),
        (0, 12, -200, 1),
        (400, 2200, -200, 9),
        (-10, 30, -99.9, 4),
        (0, 360, 999, 9),
        (0, 6, 99, 9),
        (950, 1050, 9999, 1),
        (0, 30, 9.96921e36, 2),
    ],
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_codes_become_missing(read, low, high, code, times, dtype):
    series = read(readings(low, high, code, times).astype(dtype))
    assert np.isnan(series.values).sum() == times
    assert f"in {times} row" in " ".join(series.notes)


@pytest.mark.parametrize(
    ("low", "high", "value", "times"),
    [
        (-400, 300, -200, 9),
        (-190, -150, -200, 9),
        (-1500, 1500, -999, 9),
        (100, 5000, -200, 1),
        (30, 90, 99.9, 20),
        (1005, 1020, 999, 5),
        (5000, 9000, 9999, 3),
        (0, 20, 99, 1),
        (0, 0, -200, 100),
    ],
)
def test_real_values_that_look_like_codes_stay(read, low, high, value, times):
    frame = readings(low, high, value, times)
    assert_array_equal(read(frame).values, frame)


def test_the_user_has_the_last_word_on_codes(read):
    assert not np.isnan(read(readings(0, 9, -999, 3), not_missing=-999).values).any()
    assert np.isnan(read(readings(1, 9, 0, 3), missing=[0]).values).sum() == 3


def test_a_late_spike_does_not_turn_earlier_codes_into_readings(read):
    frame = pd.concat([readings(0, 12, -200, 9)] * 3, ignore_index=True)
    frame.iloc[-2] = -180
    assert np.isnan(read(frame).values).sum() == 27


def test_a_column_of_nothing_but_a_code_has_no_readings(read):
    with pytest.raises(InputError, match=r"no readings.*99 taken as 'no reading'"):
        read(lines([99.0] * 9), target="x")
    assert (read(lines([99.0] * 9), target="x", not_missing=99).values == 99).all()

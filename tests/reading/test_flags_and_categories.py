import numpy as np
import pandas as pd
import pytest
from evotune.service.reading.reader import read_history
from evotune.trainables.errors import InputError
from numpy.testing import assert_array_equal

NAN = np.nan
FRAME = pd.DataFrame({"time": pd.date_range("2024-05-01", periods=5), "DO_mgl": [4.5, 4.25, 0.5, 4.75, 5]})


@pytest.mark.parametrize(
    ("name", "good", "suspect", "rejected"),
    [
        ("F_DO_mgl", "<0> ", "<1> [SDO]", "<-3> [SSM] (CSM)"),
        ("f_do_mgl", 0, 1, -3),
        ("DO_mgl_QC", 1, 3, 4),
        ("DO_mglFinalQF", 0, 0, 1),
        ("DO_mgl quality flag", "good", "suspect", "Rejected"),
    ],
)
def test_a_value_that_its_flag_rejects_is_missing(read, name, good, suspect, rejected):
    frame = FRAME.assign(**{name: [good, suspect, rejected, good, good]})
    series = read(frame.to_csv(index=False), target="DO_mgl")
    for each in (series, read_history(frame, series.layout)):
        assert_array_equal(each.values[:, 0], [4.5, 4.25, NAN, 4.75, 5])
    assert f"rejected by {name!r} in 1 row" in " ".join(series.notes)


def test_a_flag_speaks_only_for_its_own_column(read):
    series = read(FRAME.assign(F_DO_pct="<-3>", F_DO="<-3>"), target="DO_mgl")
    assert_array_equal(series.values[:, 0], FRAME.DO_mgl)


@pytest.mark.parametrize(
    ("cells", "known", "values"),
    [
        (["Public", "none", "public ", "none", "none"], ("day=none", "day=public"), [1, 0, 1, 0, 0]),
        (["", "Easter", None, "", ""], ("day=easter",), [0, 1, 0, 0, 0]),
        (["été", "e\u0301te\u0301", "", "", ""], ("day=été",), [1, 1, 0, 0, 0]),
        (["0", "a", "0", "0", "a"], ("day=0", "day=a"), [0, 1, 0, 0, 1]),
        (["yes", "no", "no", "yes", "no"], ("day",), [1, 0, 0, 1, 0]),
        (["1.5", "2", "closed", "3", "2"], ("day",), [1.5, 2, NAN, 3, 2]),
    ],
)
def test_a_known_column_of_text_becomes_a_column_for_each_category(read, cells, known, values):
    series = read(FRAME.assign(day=cells), target="DO_mgl", known="day")
    assert series.layout.columns == ("DO_mgl", *known)
    assert series.layout.known_in_file == ("day",)
    assert_array_equal(series.values[:, -1], values)


def test_a_history_takes_the_trained_categories(read):
    layout = read(FRAME.assign(day=list("abcab")), target="DO_mgl", known="day").layout
    history = FRAME.assign(DO_mgl=[1, 2, 3, NAN, NAN], day=["c", "new", "c", "B", ""])
    expected = [[0, 0, 1], [NAN] * 3, [0, 0, 1], [0, 1, 0], [NAN] * 3]
    assert_array_equal(read_history(history, layout).values[:, 1:], expected)
    assert "category 'new' (row 2" in " ".join(read_history(history, layout).notes)
    with pytest.raises(InputError, match=r"category 'new' \(row 4.*'a', 'b', 'c'"):
        read_history(history.assign(day=["a", "a", "a", "new", "a"]), layout)


def test_free_text_is_no_known_column(read):
    frame = pd.DataFrame({"x": np.arange(60) % 7, "remark": [f"visit {n}" for n in range(60)]})
    with pytest.raises(InputError, match="60 categories, and the limit is 50"):
        read(frame, target="x", known="remark")

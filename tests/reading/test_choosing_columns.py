import numpy as np
import pandas as pd
import pytest
from evotune.trainables.errors import InputError

RANDOM = np.random.default_rng(0)
MEASURED = ["DO conc, mg/L (S/N: 203)", "DO Percent Sat, %", "Water Temp (°C)", "pH", "pH mV", "17_00300"]
FRAME = pd.DataFrame({name: RANDOM.normal(size=100) for name in MEASURED}).assign(
    time=pd.date_range("2024", periods=100, freq="h"),
    rain=np.where(np.arange(100) % 40, 0, 1.5),
    RECORD=np.arange(100) % 60,
    tick=np.arange(100) * 10,
    hour=np.arange(100) % 24,
    site_no=1467042,
    gain=2.5,
    pump=np.arange(100) % 7 == 0,
    BattV=RANDOM.normal(12, 0.1, 100),
    weather="fair",
    spare=np.nan,
    lab=np.where(np.arange(100) % 10, np.nan, RANDOM.normal(size=100)),
    **{"17_00300_cd": RANDOM.integers(0, 5, 100)},
)


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("watertemp", "Water Temp (°C)"),
        (" WATER  temp (°c) ", "Water Temp (°C)"),
        ("temp", "Water Temp (°C)"),
        ("do conc", MEASURED[0]),
        ("PH", "pH"),
        ("00300", "17_00300"),
    ],
)
def test_names_are_forgiving(read, asked, found):
    assert read(FRAME, target=asked).layout.target == found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "DO"}, "several columns: 'DO conc.*'DO Percent"),
        ({"target": "Watre Tmep"}, "nearest names are 'Water Temp"),
        ({"target": "pH", "features": "rian"}, "--feature 'rian'.*nearest names are 'rain'"),
        ({"target": "weather"}, "cannot be read as numbers, such as 'fair'"),
        ({"target": "spare"}, "no readings"),
        ({"target": "pH", "known": "pH"}, "known in advance"),
        ({}, "--target: 'DO conc"),
    ],
)
def test_a_bad_choice_gets_a_message(read, options, message):
    with pytest.raises(InputError, match=message):
        read(FRAME, **options)


def test_real_measurements_are_chosen_and_the_rest_explained(read):
    series = read(FRAME, target="pH")
    assert series.layout.features == (*(name for name in MEASURED if name != "pH"), "rain")
    notes = " ".join(series.notes)
    for expected in ("(counters): 'RECORD', 'tick'", "(constant): 'gain'", "(mostly empty): 'lab'"):
        assert expected in notes


def test_late_rows_do_not_change_the_choice(read):
    changed = FRAME.copy()
    changed.loc[75:, ["gain", "spare", "lab"]] = RANDOM.normal(size=(25, 3))
    changed.loc[75:, "pH mV"] = np.nan
    assert read(changed, target="pH").layout.features == read(FRAME, target="pH").layout.features


def test_values_hold_target_then_features_then_known(read):
    series = read(FRAME, target="pH", features=["gain", "rain", "pump"], known="pump")
    assert series.layout.columns == ("pH", "gain", "rain", "pump")
    np.testing.assert_array_equal(series.values, FRAME[list(series.layout.columns)].astype(float))


@pytest.mark.parametrize("features", [(), "none"])
def test_no_features(read, features):
    assert read(FRAME, target="pH", features=features).values.shape == (100, 1)


@pytest.mark.parametrize("form", ["%Y%m%d%H%M", "%Y%m%d%H"])
def test_a_second_time_stamp_is_no_feature(read, form):
    times = pd.date_range("2024", periods=100, freq="30min" if "%M" in form else "4h")
    stamps = {"TIMESTAMP_START": times, "TIMESTAMP_END": times.shift(1)}
    frame = FRAME[["pH", "rain"]].assign(**{name: each.strftime(form) for name, each in stamps.items()})
    assert read(frame.to_csv(index=False), target="pH").layout.features == ("rain",)

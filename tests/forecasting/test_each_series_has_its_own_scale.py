"""Files of several series, of unequal length, size and season."""

import numpy as np
import pandas as pd
import pytest
from evotune.service.reading.options import ReadOptions
from evotune.service.reading.reader import read_series
from evotune.trainables.errors import InputError
from evotune.trainables.forecaster.cleaning import measure_each, row_scales
from evotune.trainables.forecaster.features import backcast_means, running_sums
from evotune.trainables.forecaster.timeline import Rows

OPTIONS = {"trials": 1, "epochs": 2, "horizon": 3, "target": "y", "id": "shop"}
SPACE = {"network": "cnn", "units": 8}


def shop(name, first, stop, size, phase=0):
    days = np.arange(first, stop)
    noise = np.random.default_rng(first).normal(0, 0.03, len(days))
    y = size * (1 + 0.3 * np.sin((days + phase) * 2 * np.pi / 7) + noise)
    return pd.DataFrame(
        {"shop": name, "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "y": y}
    )


@pytest.fixture(scope="module")
def chain(search):
    """The largest shop opens in the test rows, and is busy on other days than the rest."""
    parts = ("old", 0, 700, 10), ("shut", 1, 500, 900), ("late", 620, 700, 1e5, 3), ("new", 696, 700, 0.1)
    table = pd.concat([shop(*part) for part in parts])
    return search(table, space=SPACE, **OPTIONS), table


def test_series_of_unequal_length_and_scale_each_get_a_forecast(chain):
    run, table = chain
    assert run.summary["spikes"] == 0
    assert 0.86 < run.summary["coverage"]["test"] < 0.95
    assert "beats" in run.summary["verdict"]
    forecast = run.model.predict(table).groupby("shop").forecast.mean()
    np.testing.assert_allclose(forecast[["old", "shut", "late", "new"]], [10, 900, 1e5, 0.1], rtol=0.4)


def test_a_series_whose_sensor_has_died_is_named_and_does_not_stop_the_others(chain):
    run, table = chain
    dead = table.assign(y=table.y.mask((table.shop == "old") & (table.day > "2021-11-01")))
    with pytest.warns(UserWarning, match="last reading of 'y' for 'old' is at 2021-11-01"):
        assert set(run.model.predict(dead).shop) == {"shut", "late", "new"}
    with pytest.raises(InputError, match="last reading"):
        run.model.predict(dead[dead.shop == "old"])


@pytest.mark.parametrize(("size", "phase"), [(1e-3, 2), (1e7, 5)])
def test_a_series_that_the_search_never_saw_is_forecast_better_than_by_its_last_season(chain, size, phase):
    found = chain[0].model.score(shop("other", 800, 950, size, phase))
    assert found.model["mse"] < 0.8 * found.baselines["seasonal_naive"]["mse"]
    assert 0.84 < found.coverage < 0.96


def test_no_choice_depends_on_the_unit_of_one_series(search, chain):
    run, table = chain
    other = search(table.assign(y=table.y / np.where(table.shop == "shut", 1e4, 1)), space=SPACE, **OPTIONS)
    assert other.summary["shares"] == pytest.approx(run.summary["shares"], abs=1e-3)
    assert other.summary["skill"]["persistence"]["better"] == pytest.approx(
        run.summary["skill"]["persistence"]["better"], rel=0.05, abs=0
    )


def test_a_new_series_scales_only_those_covariates_that_differ_among_the_others():
    table = pd.concat([shop("a", 0, 100, 1), shop("b", 0, 100, 50), shop("c", 0, 100, 1e4)])
    table = table.assign(visitors=3 * table.y, rain=np.random.default_rng(0).random(300))
    rows = Rows.of(read_series(table, ReadOptions(target="y", id="shop")), ["a", "b"])
    scales = measure_each(Rows(*(column[:200] for column in rows)), 2)
    visitors, rain = row_scales(rows, scales, slice(1, None), 14).numpy()[-1, 0]
    assert (visitors, rain) == pytest.approx((3e4, np.median(table.rain[:200])), rel=0.03)


def test_the_rows_before_a_series_began_repeat_its_first_season():
    values, age = np.float32([[9], [9], [1], [2], [3], [4]]), np.int32([0, 1, 0, 1, 2, 3])
    means = backcast_means(running_sums(values), age, np.int32([5, 3]), np.arange(9), season=3)
    assert means.numpy()[..., 0].tolist() == [[4, 3, 2, 1, 3, 2, 1, 3], [2, 1] * 4]

"""Series of kinds that once got a confidently wrong forecast."""

import numpy as np
import pandas as pd
import pytest
from evotune.trainables.errors import InputError

# Series of one length share their compiled programs.
ROWS = 800
HOUR = pd.Timedelta("1h")
QUICK = {"trials": 1, "epochs": 2, "target": "y", "space": {"network": "cnn", "units": 8}}


def hourly(values, **columns):
    return pd.DataFrame(
        {"time": pd.date_range("2024-01-01", periods=len(values), freq="h"), "y": values, **columns}
    )


def noise(count, size=0.3, seed=0):
    return np.random.default_rng(seed).normal(0, size, count)


@pytest.fixture(scope="module")
def events(search):
    """A pulse every night, a rare discount known in advance, and two real spikes."""
    hours = np.arange(2400)
    price = np.where(np.random.default_rng(1).random(len(hours)) < 0.01, 6.0, 10.0) + noise(len(hours), 0.05)
    y = 20 + noise(len(hours)) + 60 * (hours % 168 == 2) + 40 * (price < 8)
    y[[1000, 2100]] = -300
    table = hourly(y, price=price)
    return search(table, horizon=3, known="price", **QUICK), table


def test_what_the_season_or_a_known_column_explains_is_no_spike(events):
    run, table = events
    # The two real ones, and the second weekly pulse. The first has too few rows before it to be judged.
    assert run.summary["spikes"] == 3
    tested = run.model.backtest(table, since=table.time[1920]).dropna()
    sales = tested[tested.time.isin(table.time[table.price < 8]) & tested.truth.between(50, 70)]
    assert len(sales) > 6
    np.testing.assert_allclose(sales.forecast, 60, atol=6)
    assert tested.forecast[tested.truth.between(75, 85)].median() > 60


def test_baselines_see_the_readings_as_they_were_read(events):
    run, table = events
    tested = run.model.backtest(table, since=table.time[1920]).dropna()
    yesterday = table.set_index("time").y[tested.time - pd.Timedelta("1D")].to_numpy()
    expected = np.mean((tested.truth - yesterday) ** 2)
    assert run.summary["baselines"]["seasonal_naive"]["test"]["mse"] == pytest.approx(expected, rel=0.02)


@pytest.fixture(scope="module")
def steady(search):
    table = hourly(10 + 3 * np.sin(np.arange(1500) * np.pi / 12) + noise(1500))
    return search(table[:ROWS], horizon=3, **QUICK).model, table


@pytest.mark.parametrize(("shift", "rows"), [(100, 1), (-40, 1), (4, 1), (30, 60)])
def test_a_level_shift_after_training_is_followed(steady, shift, rows):
    model, table = steady
    shifted = table.assign(y=table.y + shift * np.clip((table.index - 800) / rows, 0, 1))
    tested = model.backtest(shifted, since=table.time[1000], every=3).dropna()
    # Seasonal naive's is twice the noise's variance, 0.18.
    for part in np.array_split((tested.forecast - tested.truth).to_numpy(), 3):
        assert np.mean(part**2) < 0.3
    assert tested.truth.between(tested.lower, tested.upper).mean() > 0.8


def test_a_surprising_last_reading_widens_the_intervals_to_hold_what_follows(search):
    drift = pd.Series(noise(1200, 0.05)).ewm(alpha=0.01).mean().cumsum() + noise(1200, 0.02, seed=1)
    table = hourly(5 + 4 * drift / np.ptp(drift))
    model = search(table[:1000], horizon=12, **QUICK).model
    held = []
    for rows in range(1008, 1188, 6):
        history, truth = table[:rows].copy(), table.y[rows : rows + 12].to_numpy()
        usual = model.predict(history)
        history.loc[rows - 1, "y"] += 1 if rows % 12 else -1
        glitched = model.predict(history)
        assert (
            (usual.forecast - glitched.forecast).abs().mean() > 0.3 > (usual.upper - usual.lower).mean() / 2
        )
        held.append((glitched.lower < truth) & (truth < glitched.upper))
    assert np.mean(held) > 0.9


@pytest.fixture(scope="module")
def solar():
    sun = np.sin(np.arange(ROWS) * np.pi / 12).clip(0)
    return hourly((sun * np.random.default_rng(0).uniform(50, 140, ROWS)).clip(max=100).round(3))


def test_forecasts_keep_to_the_bounds_that_the_training_rows_make_plain(search, solar):
    run = search(solar, horizon=3, **QUICK)
    tested = run.model.backtest(solar, every=5, quantiles=[0.001, 0.999], below=0)
    assert run.summary["bounds"] == {"min": 0, "max": 100}
    assert (tested["q0.001"].min(), tested["q0.999"].max(), tested.chance_by.max()) == (0, 100, 0)
    assert tested.forecast.between(0, 100).all()
    # Readings that pass such a bound show that it was none.
    assert run.model.backtest(solar.assign(y=solar.y - 30), every=5).lower.min() < -20


def test_stated_bounds_replace_those_and_always_hold(search, solar):
    model = search(solar, horizon=3, min=-5, max=90, **QUICK).model
    tested = model.backtest(solar.assign(y=solar.y - 10 * (solar.index > 700)), every=5)
    assert (tested.lower.min(), tested.upper.max()) == (-5, 90)


def test_a_random_walk_shows_no_skill(search):
    run = search(hourly(100 + noise(ROWS, 1).cumsum()), horizon=3, **QUICK)
    assert "beats" not in run.summary["verdict"]


@pytest.fixture(scope="module")
def holidays(search):
    kinds = np.random.default_rng(0).choice(["none", "school", "public"], 500, p=[0.6, 0.3, 0.1])
    table = hourly(10 + 5 * (kinds == "public") + noise(500), holiday=kinds)
    return search(table, horizon=3, known="holiday", **QUICK).model, table


def test_a_known_column_of_categories_is_used(holidays):
    model, table = holidays[0], holidays[1].copy()
    table.loc[497:, "y"], table.loc[497:, "holiday"] = np.nan, ["school", "public", "none"]
    np.testing.assert_allclose(model.predict(table).forecast, [10, 15, 10], atol=0.6)
    with pytest.raises(InputError, match="needs 'holiday' for each of the 3 steps"):
        model.predict(table[:-1])


def test_a_dead_sensor_is_not_taken_for_known_values_ahead(holidays):
    model, table = holidays
    planned = table.assign(y=table.y[:450])
    assert model.predict(planned).time[0] == table.time[450]

    def coded(rows):
        return planned.assign(y=planned.y.mask(table.index.isin(range(450, 450 + rows)), -9999))

    def ending(hours):
        return planned.assign(
            time=table.time - table.time[499] + pd.Timestamp.now().floor("h") + hours * HOUR
        )

    assert model.predict(coded(2)).time[0] == table.time[452]
    assert model.predict(live := ending(50)).time[0] == live.time[450]
    for dead in (coded(47), ending(3), ending(0)):
        with pytest.raises(InputError, match="Check the sensor"):
            model.predict(dead)


def test_the_paper_presets_intervals_hold_at_levels_that_it_never_saw(search):
    hours = np.arange(1500)
    table = hourly(8 + np.sin(hours * np.pi / 12) + noise(1500, 0.05) - (hours - 1200).clip(0) / 60)
    run = search(
        table, target="y", preset="paper", trials=1, epochs=5, space={"units": 8, "learning_rate": 0.01}
    )
    assert run.summary["test"]["mse"] > 5 * run.summary["validation"]["mse"]
    assert run.summary["coverage"]["test"] > 0.82

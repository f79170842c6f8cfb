import numpy as np
import pandas as pd
import pytest
from evotune.service.horizon import to_steps
from evotune.trainables.errors import InputError
from evotune.trainables.layout import DAY, MINUTE, Step


@pytest.fixture(scope="module")
def skewed(search):
    """A level that wanders, with sudden rises and slow falls. The model sees the first half."""
    rises = np.random.default_rng(0).exponential(1, 6000)
    time = pd.date_range("2024-01-01", periods=len(rises), freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"time": time, "y": 10 * pd.Series(rises).ewm(alpha=0.1).mean()})
    space = {"network": "cnn", "units": 8}
    return search(table[:3000], trials=1, epochs=2, horizon="6h", space=space).model, table


def test_quantiles_hold_their_share_and_lean_as_the_errors_do(skewed):
    model, table = skewed
    levels = [0.02, 0.1, 0.5, 0.9, 0.98]
    tested = model.backtest(table, every=2, since=table.time[3000], quantiles=levels).dropna()
    np.testing.assert_allclose([(tested.truth < tested[f"q{q}"]).mean() for q in levels], levels, atol=0.035)
    first = tested.groupby("origin").head(1)
    assert (first["q0.98"] - first["q0.5"]).mean() > 2.5 * (first["q0.5"] - first["q0.02"]).mean()


@pytest.mark.parametrize("limit", [{"below": 8.5}, {"above": 12}])
def test_the_chance_of_crossing_is_calibrated_and_better_than_the_line(skewed, limit):
    model, table = skewed
    tested = model.backtest(table[:-6], every=3, since=table.time[3000], **limit)
    past = tested[["truth", "forecast"]] < 8.5 if "below" in limit else tested[["truth", "forecast"]] > 12
    crossed, chances = past.groupby(tested.origin).any(), tested.groupby("origin").chance_by
    assert (tested.chance <= tested.chance_by).all()
    assert (chances.diff().dropna() >= 0).all()
    assert tested.chance.mean() == pytest.approx(past.truth.mean(), abs=0.03)
    for _, group in crossed.truth.groupby(pd.qcut(chances.last(), 3)):
        assert chances.last()[group.index].mean() == pytest.approx(group.mean(), abs=0.08)
    assert np.mean((chances.last() - crossed.truth) ** 2) < 0.75 * np.mean(crossed.forecast != crossed.truth)


def test_a_forecast_starts_at_the_historys_end_across_a_gap_or_is_refused(skewed):
    model, table = skewed

    def with_gap(rows):
        return table[: 4000 + rows].assign(y=table.y[:4000])

    before, across = model.predict(with_gap(0)), model.predict(with_gap(4))
    assert list(across.time) == list(table.time[4004:4010])
    pd.testing.assert_frame_equal(across[:2], before[4:].reset_index(drop=True))
    assert ((across.upper - across.lower)[2:] >= (before.upper - before.lower).iloc[-1] - 1e-9).all()
    with pytest.raises(InputError, match=r"at 2024-06-15 16:00:00\+02:00, 2 days before the history ends"):
        model.predict(with_gap(48))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_history_that_has_stopped_growing_is_refused(skewed, zone):
    model, table = skewed
    end = pd.Timestamp.now(zone).floor("h") - pd.Timedelta("2h")
    history = table[:200].assign(time=pd.date_range(end=end, periods=200, freq="h"))
    assert len(model.predict(history, max_age="4h")) == 6
    with pytest.raises(InputError, match="ago, and --max-age is 1h"):
        model.predict(history, max_age="1h")


def test_forecast_times_keep_their_zone_and_exist(skewed):
    model, table = skewed
    times = model.predict(table[table.time <= "2024-03-31 00:00+01:00"], horizon="3h").time
    assert [time.strftime("%H:%M%z") for time in times] == ["01:00+0100", "03:00+0200", "04:00+0200"]


def test_a_score_is_that_of_the_backtest_beside_the_baselines(skewed):
    model, table = skewed
    found = model.score(table[:3500], since=table.time[3000], level=0.8)
    tested = model.backtest(table[:3500], level=0.8, since=table.time[3000]).dropna()
    assert found.start == table.time[3000].isoformat()
    assert found.model["mse"] == pytest.approx(np.mean((tested.forecast - tested.truth) ** 2))
    assert found.coverage == pytest.approx(tested.truth.between(tested.lower, tested.upper).mean())
    last = table.set_index("time").y[tested.origin].to_numpy()
    assert found.baselines["persistence"]["mae"] == pytest.approx(np.abs(tested.truth - last).mean())
    assert 0.25 < found.model["pinball"] / found.model["mae"] < 0.5
    with pytest.raises(InputError, match="nothing to score"):
        model.score(table[:3000], since="2030-01-01")


@pytest.mark.parametrize(
    "request_", [{"quantiles": [10]}, {"below": 1, "above": 2}, {"below": np.nan}, {"horizon": "soon"}]
)
def test_impossible_questions_are_refused(skewed, request_):
    with pytest.raises(InputError):
        skewed[0].predict(skewed[1], **request_)


@pytest.mark.parametrize(
    ("horizon", "step", "steps"),
    [
        ("24h", Step(count=15 * MINUTE), 96),
        ("50min", Step(count=15 * MINUTE), 4),
        ("12", None, 12),
        ("2w", Step(count=1, unit="weekday"), 10),
        ("1y", Step(count=3, unit="month"), 4),
        ("365d", Step(count=1, unit="month"), 12),
        ("1month", Step(count=DAY), 30),
    ],
)
def test_a_horizon_may_be_a_length_of_time(horizon, step, steps):
    assert to_steps(horizon, step) == steps


@pytest.mark.parametrize(("horizon", "step"), [("6h", Step(count=DAY)), ("6h", None), ("0", None)])
def test_a_horizon_that_the_step_cannot_give_is_refused(horizon, step):
    with pytest.raises(InputError):
        to_steps(horizon, step)

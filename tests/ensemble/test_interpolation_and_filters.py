import neurokit2
import numpy as np
import pytest
from evotune.trainables.ensemble.complexity import hurst, hurst_scales, measure
from evotune.trainables.ensemble.filters import Filter, try_filters
from evotune.trainables.ensemble.interpolation import Setting, bend_for, interpolate, refine
from evotune.trainables.seasons import strongest_season

WALK = np.random.default_rng(0).standard_normal(101).cumsum()
DAY = 86_400


def rng():
    return np.random.default_rng(1)


@pytest.mark.parametrize("length", [6, 30, 100])
def test_the_batched_hurst_exponent_is_neurokits(length):
    series = np.stack([WALK[:length], rng().random(length)])
    # It refuses a window as long as the series. One more value makes a prime length, so no window reads it.
    expected = [neurokit2.fractal_hurst(np.append(each, 0), scale=hurst_scales(length))[0] for each in series]
    np.testing.assert_allclose(hurst(series), expected)


def test_measures_tell_noise_from_a_wave_and_survive_a_constant():
    wave, noise = measure(0.5 + 0.1 * np.sin(np.arange(100) / 3)), measure(rng().random(100))
    assert list(noise > wave)[1:] == [True, True, False, True]
    assert np.isnan(measure(np.full(100, 0.5))[0])


def test_linear_interpolation_is_numpys():
    expected = np.interp(np.arange(401) / 4, np.arange(101), WALK)
    np.testing.assert_allclose(interpolate(WALK, Setting("linear", 3), rng()), expected)


@pytest.mark.parametrize("points", [1, 17])
def test_fractal_interpolation_keeps_every_real_row(points):
    fractal = interpolate(WALK, Setting("fractal", points), rng())
    np.testing.assert_allclose(fractal[:: points + 1], WALK)
    assert np.abs(fractal - interpolate(WALK, Setting("linear", points), rng())).max() > 0.5


def test_fractal_points_are_the_papers_maps_of_the_piece_with_the_nearest_hurst_exponent():
    y, x = WALK[:11], np.arange(11.0)

    def mapped(s):
        c = (np.diff(y) - s * (y[-1] - y[0])) / 10
        e = (x[-1] * y[:-1] - x[0] * y[1:] - s * (x[-1] * y[0] - x[0] * y[-1])) / 10
        return np.append(y[0], (c[:, None] * x + s * y + e[:, None])[:, 1:])

    nearest = min(map(mapped, rng().uniform(-1, 1, 500)), key=lambda each: abs(hurst(each) - hurst(y)))
    np.testing.assert_allclose(
        refine(y[None], bend_for(y, Setting("fractal", 9), rng())).ravel(), nearest[1:]
    )


def test_a_filter_keeps_the_closest_and_a_pair_adds_ranks():
    distances = np.zeros((6, 5))
    distances[:, 0] = [np.nan, 1, 2, 3, 4, 5]
    distances[:, 4] = [3, 900, 800, 2, 1, 0]
    assert list(Filter(("hurst",), 0.5).keep(distances)) == [1, 2, 3]
    assert list(Filter(("hurst", "svd"), 0.5).keep(distances)) == [3, 4, 5]
    assert len(Filter().keep(distances)) == 6


def test_the_measure_that_finds_the_good_members_wins():
    truth, good = np.sin(np.arange(20.0)), np.arange(100) % 2 == 0
    distances = rng().random((100, 5))
    distances[:, 2] += ~good
    best = min(try_filters(good[:, None] * truth + 7, distances, truth), key=lambda tried: tried.score)
    assert best.filter.measures == ("shannon",)
    assert best.mse == pytest.approx(49)


@pytest.mark.parametrize(
    ("period", "step", "rows"),
    [(365, DAY, 1400), (7, DAY, 1400), (24, 3600, 500), (11, None, 200), (1, DAY, 900)],
)
def test_the_season_is_the_cycle_that_stands_out(period, step, rows):
    values = np.cos(2 * np.pi * np.arange(rows) / period) + rng().normal(0, 0.3, rows) + np.arange(rows) / 100
    assert strongest_season(values, step) == period

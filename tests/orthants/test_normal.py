import numpy as np
import pytest
from scipy import special, stats

from funcspace.numerics.normal import FAR, draw_between, log_tail, moments_above

UNIFORMS = (np.arange(20_000) + 0.5) / 20_000


def test_log_tail_holds_far_out():
    x = np.r_[np.linspace(-10, 10, 401), 45, 1e3]
    assert log_tail(x) == pytest.approx(special.log_ndtr(-x), abs=3e-8)


def test_moments_above():
    x = np.linspace(-8, 25, 100)
    mean, variance = moments_above(x)
    assert mean == pytest.approx(stats.truncnorm.mean(x, np.inf) - x, rel=1e-3)
    assert variance == pytest.approx(stats.truncnorm.var(x, np.inf), rel=1e-3)


@pytest.mark.parametrize(("low", "high", "side"), [(45, FAR, 1), (-FAR, -45, -1)])
def test_both_far_tails_give_finite_draws(low, high, side):
    z, log_mass = draw_between(np.full(1, float(low)), np.full(1, float(high)), UNIFORMS)
    assert z.mean() == pytest.approx(side * 45.0222003283, abs=1e-5)
    assert log_mass == pytest.approx(-1017.2260942420, abs=1e-7)


@pytest.mark.parametrize(("low", "high"), [(-FAR, FAR), (-1, 2), (-3, -2.9), (0, FAR), (6, 6.5)])
def test_draws_follow_the_quantiles(low, high):
    z, log_mass = draw_between(np.full(1, float(low)), np.full(1, float(high)), UNIFORMS)
    assert np.sort(z) == pytest.approx(stats.truncnorm.ppf(UNIFORMS, low, high), abs=1e-6)
    assert np.exp(log_mass) == pytest.approx(special.ndtr(-low) - special.ndtr(-high), rel=1e-6)


def test_an_empty_interval_has_no_mass():
    z, log_mass = draw_between(np.array([1.0, -2]), np.array([0.5, -3]), np.full(2, 0.5))
    assert np.isfinite(z).all()
    assert (np.exp(log_mass) == 0).all()

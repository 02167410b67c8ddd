"""Each place where we differ from Chalkias (2025) as printed, by its equation numbers."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import funcspace as fs

pytestmark = pytest.mark.filterwarnings("ignore::funcspace.AccuracyWarning")
ONE = [[1.0]]


def log_z(width, y, beta, method="exact", activation="linear", x=ONE, **more):
    network = fs.Network(2, activation, width, sigma_w=1)
    return fs.evidence(network, x, y, beta, method, rng=1, **more).value


def test_2_1_relu_is_no_cubic():
    with pytest.raises(fs.InputError, match="cubic:g"):
        log_z(10, 1, 10, "cubic", "relu")
    small = [[0.1]]
    tanh, cubic = (log_z(None, 0.3, 1e3, "gp", name, small) for name in ("tanh", f"cubic:{-1 / 3}"))
    assert abs(tanh - cubic) < 0.05 * abs(tanh - log_z(None, 0.3, 1e3, x=small))


def test_2_4_each_unit_is_cubed_by_itself():
    h, g = np.random.default_rng(0).normal(size=(100_000, 10)), 0.1

    def mixture(values):
        return math.log(stats.norm.pdf(1, 0, np.sqrt((values**2).mean(axis=1) + 0.1)).mean())

    found = log_z(10, 1, 10, "anneal", f"cubic:{g}", error=0.002)
    assert found == pytest.approx(mixture(h + g * h**3), abs=0.01)
    assert abs(found - mixture(h * (1 + g * (h**2).sum(axis=1, keepdims=True)))) > 0.1


def test_2_16_the_source_factor_is_quadratic_in_the_source():
    h, source, q = np.random.default_rng(0).normal(size=(200_000, 3)), np.array([0.5, 0, 0.3]), 0.8
    sampled, w = np.exp(h @ source - q**2 * (h**2).sum(axis=1) / 6).mean(), 1 + q**2 / 3
    assert sampled == pytest.approx(w**-1.5 * math.exp(source @ source / (2 * w)), rel=0.005)
    assert sampled != pytest.approx(w**-1.5 * math.exp(w * source.sum() / 2), rel=0.1)


def test_2_26_is_right_with_its_constant():
    def integrand(q):
        return math.cos(1.5 * q) * math.exp(-(q**2) / 20) * (1 + q**2 / 4) ** -2

    z = integrate.quad(integrand, -40, 40, limit=200)[0] / (2 * math.pi)
    assert log_z(4, 1.5, 10) == pytest.approx(math.log(z), abs=1e-7)


def test_2_27_the_three_saddles_are_imaginary_and_one_lies_inside_the_poles():
    roots = np.roots([1, 10j * 2, 10 * 10 + 10, 10j * 2 * 10])  # N = β = 1/κ² = 10, y = 2
    assert abs(roots.real).max() < 1e-9
    (inside,) = abs(roots[abs(roots) < math.sqrt(10)])
    assert inside / 10 + inside / (1 - inside**2 / 10) == pytest.approx(2)


def test_2_35_laplace_in_the_scale_beats_the_repaired_saddle_in_q():
    def repaired(y, outputs):
        p = optimize.brentq(lambda p: p / 10 + p / (1 - p**2 / 10) - y, 0, 10**0.5 - 1e-9)
        w = 1 - p**2 / 10
        across = (outputs - 1) * math.log(0.1 + 1 / w) + outputs * math.log(2 * math.pi)
        return p**2 / 20 - p * y - 5 * math.log(w) - (math.log(0.1 + (2 - w) / w**2) + across) / 2

    assert repaired(2, 1) == pytest.approx(log_z(10, 2, 10), abs=0.08)
    y = [[0.5] + [0] * 9]
    assert abs(repaired(0.5, 10) - log_z(10, y, 10)) > 1
    assert log_z(10, y, 10, "saddle") == pytest.approx(log_z(10, y, 10), abs=0.05)


def test_2_49_the_second_derivative_of_log_w():
    kappa, q, step = 0.7, 0.9, 1e-4
    down, here, up = (math.log(1 + (kappa * (q + k * step)) ** 2) for k in (-1, 0, 1))
    right = 2 * kappa**2 * (1 - (kappa * q) ** 2) / math.exp(here) ** 2
    assert (up + down - 2 * here) / step**2 == pytest.approx(right, rel=1e-5)


def test_2_60_examples_share_their_weights():
    assert log_z(10, [1, -1], 10, x=[[1.0], [1.0]]) == pytest.approx(-10.99, abs=0.005)
    assert log_z(10, 1, 10) + log_z(10, -1, 10) == pytest.approx(-2.92, abs=0.005)


def test_2_66_the_coupling_of_two_fields_has_a_half():
    readout = np.random.default_rng(0).chisquare(4, 200_000) / 4
    assert np.exp(-readout * 1.2**2 / 2).mean() == pytest.approx((1 + 1.2**2 / 4) ** -2, rel=0.005)
    assert np.exp(-readout * 1.2**2).mean() < 0.7 * (1 + 1.2**2 / 4) ** -2


def test_2_71_the_limit_depends_on_the_input():
    assert math.exp(log_z(None, 1, 10)) == pytest.approx(0.241, abs=5e-4)
    assert math.exp(log_z(10**6, 1, 10)) == pytest.approx(0.241, abs=5e-4)
    assert stats.norm.pdf(1, 0, 0.1**0.5) == pytest.approx(0.0085, abs=5e-5)  # as printed


@pytest.mark.parametrize("y", [0.0, 1.0, 3.0])
def test_2_79_the_correction_in_one_over_width(y):
    r = y**2 / 1.1
    term = (r**2 - 6 * r + 3) / (4 * 1.1**2)
    assert 1e4 * (log_z(10**4, y, 10) - log_z(None, y, 10)) == pytest.approx(term, rel=0.01)
    assert 10 * (log_z(10, y, 10, "1/n") - log_z(None, y, 10)) == pytest.approx(term)
    # In the prior variance k instead, the factor is 1 + k(β²y² − β)/2: the printed sign is wrong.
    in_k = log_z(10, y, 2, x=[[1e-3]]) - stats.norm.logpdf(y, 0, 0.5**0.5)
    assert in_k / 1e-6 == pytest.approx((4 * y**2 - 2) / 2, abs=0.02)


def test_2_82_the_cubic_term_is_even_and_survives_at_infinite_width():
    def slope(width, y):
        return (log_z(width, y, 10, "cubic", "cubic:0.01") - log_z(width, y, 10)) / 0.01

    for y, truth in ((0, -2.0593), (1, -0.2809), (2.5, 10.2021)):
        assert [slope(10, y), slope(10, -y)] == pytest.approx([truth, truth], abs=1e-4)
    assert slope(None, 2.5) == pytest.approx(3 * (2.5**2 / 1.1 - 1) / 1.1)


def test_figure_2_1_narrows_to_the_prior_and_x_sets_the_spread():
    at_zero = [math.exp(log_z(10, 0, beta)) for beta in (1, 10, math.inf)]
    assert at_zero == pytest.approx([0.2871, 0.4052, 0.4323], abs=5e-5)
    ten = [log_z(10, [[0] * 10], beta) for beta in (1, 10, math.inf)]
    assert ten == pytest.approx([-12.017, -6.761, math.inf], abs=5e-4)
    by_x = [math.exp(log_z(10, 1, 10, x=[[x]])) for x in (0.1, 0.5, 1, 4)]
    assert by_x == pytest.approx([0.0128, 0.1509, 0.2317, 0.1030], abs=5e-5)


def test_figures_2_3_and_2_4_have_one_peak():
    for network in (fs.Network(2, "linear", 2), fs.Network(2, "cubic:0.1", 10)):
        density = fs.output_density(network, [1], np.linspace(0, 4, 9), 10, rng=1).density
        assert (density > 0).all()
        assert (np.diff(density) < 0).all()

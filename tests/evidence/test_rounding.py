"""Finite linear networks on rows with a huge offset, against quadrature in many digits."""

import warnings

import mpmath
import numpy as np
import pytest

import funcspace as fs

NETWORK = fs.Network(2, "linear", 4, sigma_b=1)
Y = np.array([0.1, 0.9, 2.2, 2.9])
BETA = 100


def truth(x, test):
    """Return log Z and the mean on a test row. The kernel is c·K₁ + 1, with c = χ²(4)/4."""
    with mpmath.workdps(70):
        rows, y = mpmath.matrix(np.vstack([x, test]).tolist()), mpmath.matrix(Y.tolist())
        first = rows * rows.T / x.shape[1] + 1
        total = mean = 0
        for step in range(-240, 60):
            c = mpmath.exp(mpmath.mpf(step) / 4)
            kernel = c * first + 1
            noisy = kernel[:4, :4] + mpmath.eye(4) / BETA
            alpha = mpmath.lu_solve(noisy, y)
            fit = mpmath.exp(-(y.T * alpha)[0] / 2) / mpmath.sqrt(mpmath.det(2 * mpmath.pi * noisy))
            mass = c * c * mpmath.exp(-2 * c) * fit
            total, mean = total + mass, mean + mass * (kernel[4, :4] * alpha)[0]
        return float(mpmath.log(total)), float(mean / total)


@pytest.mark.parametrize("offset", [1.0, 1e4, 1.7e9])
@pytest.mark.parametrize("columns", [1, 2, 5])
def test_an_offset_gives_the_right_value_or_an_error_that_covers_it(offset, columns):
    x = offset + np.arange(5.0)[:, None] ** np.linspace(1, 2, columns)
    x[:, 1::2] -= offset
    log_z, mean = truth(x[:4], x[4])
    with warnings.catch_warnings(action="ignore", category=fs.AccuracyWarning):
        found = fs.evidence(NETWORK, x[:4], Y, BETA)
        predicted = fs.predict(NETWORK, x[:4], Y, x[4:], BETA)
    assert found.converged
    assert abs(found.value - log_z) < 1e-4 + 2 * found.stderr
    error = 0 if predicted.kind == "exact" else predicted.sampling_errors[0][0]
    assert abs(predicted.mean[0] - mean) < 1e-4 + 2 * error


def test_targets_whose_rounding_exceeds_the_noise_are_not_called_exact():
    t = np.linspace(0.5, 1.5, 20)
    with pytest.warns(fs.AccuracyWarning, match="Rounding has beaten"):
        found = fs.evidence(fs.Network(3, "linear", 4), 1e17 * t[:, None], 3e17 * t, BETA)
    assert (found.kind, found.converged) == ("approximate", False)


def test_the_first_correction_owns_up_to_rounding():
    x = 1e7 * np.linspace(1, 2, 12)[:, None]
    with pytest.warns(fs.AccuracyWarning):
        found = fs.evidence(fs.Network(2, width=10**6, sigma_b=1), x, np.sin(x[:, 0]), 100, "1/n")
    assert not found.converged

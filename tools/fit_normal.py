"""Print the polynomial coefficients of src/funcspace/numerics/normal.py."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special


def mills(t):
    """Return P(z > x) exp(x²/2) / r, where r = 1 / (1 + x/4) and t = 2r − 1."""
    r = (t + 1) / 2
    return special.erfcx(4 * (1 / r - 1) / np.sqrt(2)) / (2 * r)


def quantile(t):
    """Return (s − x) / r, where P(z > x) = exp(−s²/2), r = 1/√s and t = 2r − 1."""
    r = (t + 1) / 2
    return (r**-2 + special.ndtri_exp(-(r**-4) / 2)) / r


for function, domain, degree in ((mills, [-1, 1], 11), (quantile, [-0.72, 0.85], 13)):
    fit = Chebyshev.interpolate(function, degree, domain)
    points = np.linspace(*domain, 10_001)[1:]
    print(f"# {function.__name__}: off by at most {abs(fit(points) - function(points)).max():.0e}")
    print(tuple(float(f"{c:.12g}") for c in fit.convert(kind=Polynomial).coef))

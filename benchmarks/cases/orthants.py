"""Probabilities and entropies of Gaussian networks."""

import numpy as np

import funcspace as fs
from benchmarks.case import Case
from funcspace.boolean.patterns import spin_patterns, unpacked
from funcspace.boolean.symmetry import symmetry_classes

NETWORK = fs.Network(4, inputs="bias")


def kernel(n):
    return fs.kernel(NETWORK, spin_patterns(n))


def typical(n):
    return np.linalg.cholesky(kernel(n)) @ np.random.default_rng(1).normal(size=2**n) < 0


def random(n):
    return np.random.default_rng(1).random(2**n) < 0.5


def by_scipy(n, functions):
    from scipy.stats import multivariate_normal

    covariance, signs = kernel(n), 1.0 - 2.0 * np.array(functions)
    zero = np.zeros(2**n)
    return lambda: [multivariate_normal.cdf(zero, cov=covariance * np.outer(s, s)) for s in signs]


def classes_by_scipy():
    codes = symmetry_classes(4, negate_inputs=True, negate_output=True).representatives
    return by_scipy(4, unpacked(codes[::6], 16))


def one_cholesky():
    from scipy.linalg import cholesky

    covariance = kernel(10)
    return lambda: cholesky(covariance, lower=True, check_finite=False)


def distribution(n):
    return lambda threads: lambda: fs.distribution(NETWORK, n, rng=1, threads=threads)


def entropy(n):
    return lambda threads: lambda: fs.entropy(NETWORK, n, rng=1, threads=threads)


def log_p(make, n, **options):
    def prepare(threads):
        function = make(n)
        return lambda: fs.log_probability(NETWORK, function, n=n, rng=1, threads=threads, **options)

    return prepare


def labels(rows):
    def prepare(threads):
        rng = np.random.default_rng(1)
        x = rng.normal(size=(rows, 30))
        y = x[:, 0] + x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=rows) > 0
        return lambda: fs.log_probability(NETWORK, y, x, rng=1, threads=threads)

    return prepare


SCIPY, CHOLESKY = "SciPy's multivariate_normal.cdf", "one Cholesky factorisation"
CASES = [
    Case("network, n = 4, all functions", distribution(4), classes_by_scipy, SCIPY, 20, scale=6),
    Case(
        "network log P, n = 7, typical",
        log_p(typical, 7),
        lambda: by_scipy(7, [typical(7)]),
        SCIPY,
        500,
    ),
    Case(
        "network log P, n = 7, random",
        log_p(random, 7),
        lambda: by_scipy(7, [random(7)]),
        SCIPY,
        500,
    ),
    Case("network log P, n = 10, typical", log_p(typical, 10), one_cholesky, CHOLESKY, 1 / 50),
    Case("network log P, n = 10, random", log_p(random, 10), one_cholesky, CHOLESKY, 1 / 50),
    Case("network entropy, n = 7", entropy(7), lambda: log_p(typical, 7)(1), "one log P", 1 / 50),
    Case("network log P of x1 to 0.1, n = 10", log_p(lambda _: "x1", 10, error=0.1)),
    Case("network log P of labels, 500 rows", labels(500)),
    Case("network log P of labels, 5,000 rows", labels(5000), slow=True),
    Case("network entropy, n = 10", entropy(10), slow=True),
    Case("network, n = 5, all classes", distribution(5), slow=True),
]

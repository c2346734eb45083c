"""The survey's rows for densities of several variables."""

import numpy as np
from KDEpy import FFTKDE
from scipy import stats

import streamkde as sk
from benchmarks import checks, floors
from benchmarks.entrants import JOINT, LAST, fitted, stepping, versus
from benchmarks.measure import Contest, Row
from benchmarks.shapes import direct_sum
from benchmarks.streams import as_dicts, blobs, related


def plane(name):
    """KDEpy has one bandwidth for both features, and is handed it."""
    X = blobs(100_000, 2)[0]
    h = min(fitted(sk.MultivariateKDE(), X).current_bandwidth.values())

    def check(ours, theirs):
        (xs, ys, heights), (nodes, their_heights) = ours, theirs
        truth = sum(np.outer(stats.norm.pdf(xs, c), stats.norm.pdf(ys, c)) for c in range(3)) / 3
        checks.agree_on_a_grid(heights, truth, 0.04)
        over = dict(enumerate(zip(nodes[0], nodes[-1], strict=True)))
        twin = fitted(sk.MultivariateKDE(bandwidth=h), X).grid(over)[2]
        checks.agree_on_a_grid(twin, their_heights, 0.01)

    return versus(
        name,
        lambda: fitted(sk.MultivariateKDE(), X).grid([0, 1]),
        "KDEpy FFTKDE",
        lambda: FFTKDE(bw=h).fit(X).evaluate(256),
        target=1,
        check=check,
        floor=floors.checked_pass(X.ravel()),
    )


PLANE = Row("MultivariateKDE(), 2 features: update_many of 100,000, a 256 by 256 grid", plane)


def leaning_kernels(name, n, features):
    """SciPy's kernels follow the whole covariance too, at a width of their own."""
    X, queries = np.split(related(n + 1000, features), [n])

    def check(ours, theirs):
        root = fitted(sk.MultivariateKDE(), X)._rows.kernel_matrix()
        checks.agree(ours[:100], list(direct_sum(X, root, queries[:100])), checks.BINNED_L1)
        truth = stats.multivariate_normal(cov=np.cov(X.T)).pdf(queries)
        # The widths differ by a few hundredths, and so may the errors.
        checks.agree_at_draws(ours, truth, 1.15 * np.abs(theirs / truth - 1).mean())

    return versus(
        name,
        lambda: fitted(sk.MultivariateKDE(), X).pdf(queries),
        "SciPy gaussian_kde",
        lambda: stats.gaussian_kde(X.T)(queries.T),
        check=check,
        floor=floors.checked_pass(X.ravel()),
    )


def covariance(name, n, features):
    X, queries = np.split(related(n + 1000, features), [n])

    def by_formula():
        root = np.linalg.cholesky(np.cov(X.T))
        scores = (queries - X.mean(axis=0)) @ np.linalg.inv(root).T
        squares = np.einsum("ij,ij->i", scores, scores)
        return np.exp(-0.5 * squares) / (root.diagonal().prod() * (2 * np.pi) ** (features / 2))

    return versus(
        name,
        lambda: fitted(sk.MultivariateGaussian(), X).pdf(queries),
        "np.cov and the formula",
        by_formula,
        tolerance=1e-6,  # ours adds a ridge of that size
        floor=floors.floor("the rows' cross products", lambda: X.T @ X),
    )


def conditional_kde(name, n):
    X, places = related(n, 2), np.linspace(-1.5, 2.5, 100)
    h = 0.4 * n ** (-1 / 6)
    density, (known, asked) = fitted(sk.MultivariateKDE(bandwidth=h), X), X.T.copy()

    def by_weights():
        near = np.flatnonzero(np.abs(known - 0.5) < 6 * h)
        weights, step = checks.normal_pdf(known[near], 0.5, h), h / 32
        cells = (asked[near] / step + 4096.5).astype(np.intp)
        shares = np.bincount(cells, weights)[cells.min() :] / weights.sum()
        heights = np.convolve(shares, checks.normal_pdf(np.linspace(-6 * h, 6 * h, 385), 0, h))
        return np.interp(
            places, (np.arange(len(heights)) + cells.min() - 4096 - 192) * step, heights
        )

    return versus(
        name,
        lambda: density.given({0: 0.5}).pdf(places),
        "NumPy, weighted and convolved",
        by_weights,
        check=lambda ours, theirs: checks.agree_on_a_grid(ours, theirs, 2 * checks.BINNED_L1),
        floor=floors.floor("finding the rows in reach", lambda: np.abs(known - 0.5) < 6 * h),
    )


def conditional_gaussian(name):
    X, places = related(1000, 3), np.linspace(-1.5, 2.5, 100)
    density, mean, matrix = fitted(sk.MultivariateGaussian(), X), X.mean(axis=0), np.cov(X.T)

    def by_formula():
        slopes = np.linalg.solve(matrix[:2, :2], matrix[:2, 2])
        sd = (matrix[2, 2] - slopes @ matrix[:2, 2]) ** 0.5
        return checks.normal_pdf(places, mean[2] + slopes @ (0.5 - mean[:2]), sd)

    return versus(
        name,
        lambda: density.given({0: 0.5, 1: 0.5}).pdf(places),
        "NumPy formula",
        by_formula,
        tolerance=1e-6,
        floor=floors.checked_then("exp", places, lambda: np.exp(places)),
    )


def row_by_row(name, make):
    X = blobs(3000, 3)[0]

    def check(ours, _):
        checks.agree(ours, fitted(make(), X).pdf(X[-LAST:]), 1e-6)

    return Contest(name, stepping(make, "pdf", as_dicts(X)), steps=len(X), check=check)


def drawing(name, make):
    X = blobs(12_000, 3)[0]
    density = fitted(make(), X)

    def check(rows, _):
        means = np.mean([[row[j] for j in range(3)] for row in rows], axis=0)
        errors = np.abs(means - X.mean(axis=0)) / (X.std(axis=0) / len(rows) ** 0.5)
        checks.require(errors.max(), 5, "the draws' mean is off, in standard errors,")

    return versus(name, lambda: density.sample(500), steps=500, check=check)


def several_variables():
    yield PLANE
    asked = "related rows, 1,000 densities"
    for n, features in ((1000, 2), (10_000, 2), (10_000, 5)):
        name = f"MultivariateKDE(), {features} features: update_many of {n:,} {asked}"
        yield Row(name, leaning_kernels, n, features)
    for n in (1000, 100_000):
        yield Row(
            f"MultivariateGaussian, 8 features: update_many of {n:,} {asked}", covariance, n, 8
        )
    name = "MultivariateKDE(fixed bandwidth) of 10,000: given, 100 densities"
    yield Row(name, conditional_kde, 10_000)
    yield Row("MultivariateGaussian, 3 features: given, 100 densities", conditional_gaussian)
    for make in [*JOINT, lambda: sk.Independent(sk.KDE())]:
        name = f"{type(make()).__name__}, 3 features"
        yield Row(f"{name}: update and pdf", row_by_row, make)
        yield Row(f"{name}: sample", drawing, make)

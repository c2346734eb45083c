"""What makes an answer right. Each limit is a method's stated error, or sampling noise."""

import math

import numpy as np

# As docs/estimators.md states them: "exact", and the L1 error of a KDE's bins.
EXACT, BINNED_L1, BINNED_RECTANGLE_L1 = 1e-9, 0.001, 0.02
POOLED_DRAWS = 100_000


def require(error, limit, what):
    if not error <= limit:
        raise AssertionError(f"{what} by {error:.2g}, and the limit is {limit:.2g}")


def holds(claim, what):
    if not claim:
        raise AssertionError(f"it is not so that {what}")


def _paired(ours, theirs):
    ours, theirs = (np.ravel(np.asarray(answer, float)) for answer in (ours, theirs))
    require(abs(len(ours) - len(theirs)), 0, "the answers differ in length")
    return ours, theirs


def agree(ours, theirs, tolerance=EXACT):
    """The largest difference, as a share of their largest value."""
    ours, theirs = _paired(ours, theirs)
    require(np.abs(ours - theirs).max() / np.abs(theirs).max(), tolerance, "the answers differ")


def agree_at_draws(ours, theirs, l1=BINNED_L1):
    """At draws from a density, relative errors average to the L1 distance."""
    ours, theirs = _paired(ours, theirs)
    require(np.abs(ours / theirs - 1).mean(), l1, "the densities differ (L1)")


def agree_on_a_grid(ours, theirs, l1=BINNED_L1):
    ours, theirs = _paired(ours, theirs)
    require(np.abs(ours - theirs).sum() / theirs.sum(), l1, "the densities differ (L1)")


def normal_pdf(x, mean=0.0, sd=1.0):
    return np.exp(-0.5 / sd**2 * np.square(x - mean)) * (1 / (sd * math.sqrt(2 * math.pi)))


def holds_all(estimator, xs):
    require(abs(estimator.n_samples - len(xs)), 0, "the count of readings is off")
    require(abs(estimator.mean - xs.mean()) / xs.std(), EXACT, "the mean is off")


def is_the_direct_sum(kde, ascending):
    """For a Gaussian KDE of one width."""
    h, n = kde.current_bandwidth, len(ascending)
    places = ascending[(np.linspace(0.02, 0.98, 16) * n).astype(int)]
    reaches = np.searchsorted(ascending, places[:, None] + [-6 * h, 6 * h])
    direct = [
        normal_pdf(ascending[low:high], place, h).sum() / n
        for place, (low, high) in zip(places, reaches, strict=True)
    ]
    agree_at_draws(kde.pdf(places), direct)


def follows_the_readings(kde, xs):
    """The density, integrated here, must put as much between any two places as the readings do.

    The limit is Kolmogorov's for a sample of that size, and twice the error of the bins.
    """
    values, counts = np.unique(xs, return_counts=True)
    every = slice(None, None, len(values) // 500 + 1)
    places, below = (values[1:] / 2 + values[:-1] / 2)[every], counts.cumsum()[:-1][every] / len(xs)
    mesh = np.linspace(places[:-1], places[1:], 33)
    areas = np.trapezoid(kde.pdf(mesh), mesh, axis=0)
    # Across a gap in the readings the mesh is too coarse, and the cdf has to be believed.
    gaps = np.diff(places) > 32 * kde.current_bandwidth
    areas[gaps] = np.diff(kde.cdf(places))[gaps]
    error = np.abs(below[0] + areas.cumsum() - below[1:]).max()
    require(error, 1.36 / math.sqrt(len(xs)) + 2 * BINNED_L1, "the readings are misplaced")


def is_near_the_normal(grid, heights, n):
    """The best bandwidth leaves an L1 error of about n^(-2/5); a sample may have half more."""
    agree_on_a_grid(heights, normal_pdf(grid), 1.5 * n**-0.4)


def draws_follow(draws, draw, cdf):
    """Kolmogorov's test at one in a million: of the `draws`, and of many more calls of `draw`."""
    more = np.concatenate([draw() for _ in range(POOLED_DRAWS // len(draws))])
    for sample in (draws, more):
        sample = np.sort(sample)
        places = sample[:: len(sample) // 50]
        error = np.abs(np.searchsorted(sample, places, "right") / len(sample) - cdf(places)).max()
        require(error, 2.7 / math.sqrt(len(sample)), "the draws stray from the cdf")


def is_as_accurate(ours, stated, rows):
    """A share of right answers may fall short of the stated one by two standard errors."""
    require(stated - ours, 2 * math.sqrt(stated * (1 - stated) / rows), "the accuracy falls short")

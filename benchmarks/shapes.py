"""How close the default densities come to known laws, and to the direct sum of many rows."""

import numpy as np
from scipy import stats

import streamkde as sk
from benchmarks.entrants import fitted
from benchmarks.measure import print_table
from benchmarks.streams import related
from streamkde.replay import MARRON_WAND

LAWS = {
    "log-normal, sigma 1": stats.lognorm(1),
    "log-normal, sigma 2": stats.lognorm(2),
    "Pareto, index 1.5": stats.pareto(1.5),
    "gamma, shape 2": stats.gamma(2),
    "gamma, shape 0.5": stats.gamma(0.5),
    "Student t, 3 degrees": stats.t(3),
    "Cauchy": stats.cauchy(),
}


def error_ratios(n, repeats, rule):
    """A rule's MISE over that of the best fixed bandwidth, on the same samples."""
    grid = np.linspace(-6, 6, 8193)
    for truth in MARRON_WAND.values():
        samples = [truth.sample(n, np.random.default_rng([n, seed])) for seed in range(repeats)]
        heights = truth.pdf(grid)

        def error(kde, xs, heights=heights):
            kde.update_many(xs)  # the same result as one at a time, as the tests show
            return np.sum((kde.pdf(grid) - heights) ** 2)

        best = best_bandwidth(heights, grid[1] - grid[0], n)
        ours = sum(error(sk.KDE(bandwidth=rule), xs) for xs in samples)
        yield ours / sum(error(sk.KDE(bandwidth=best), xs) for xs in samples)


def best_bandwidth(heights, step, n):
    """The minimum of the exact MISE, from the true density's Fourier transform."""
    power = np.abs(np.fft.rfft(heights * step, 32768)) ** 2
    squares = (2 * np.pi * np.fft.rfftfreq(32768, step)) ** 2

    def mise(h):
        kernel = np.exp(-squares * h * h / 2)
        terms = power * (1 - kernel) ** 2 + (1 - power) * kernel**2 / n
        return terms.sum()

    return min(np.geomspace(0.002, 1, 400), key=mise)


def print_density_errors():
    def row(rule, n, repeats):
        ratios = np.array(list(error_ratios(n, repeats, rule)))
        worst = list(MARRON_WAND)[ratios.argmax()]
        return (
            rule,
            f"{n:,}",
            repeats,
            f"{np.exp(np.log(ratios).mean()):.3f}",
            f"{ratios.max():.2f} ({worst})",
        )

    sizes = ((1000, 40), (10_000, 20), (100_000, 8))
    rows = (row(rule, *size) for rule in ("auto", "isj") for size in sizes)
    print_table(["bandwidth", "n", "samples", "MISE ratio, geometric mean", "worst mixture"], rows)


def print_skewed_laws():
    def row(name, law):
        rng = np.random.default_rng(1)
        unseen = law.rvs(20_000, random_state=rng)

        def error(samples, rule):
            logs = [fitted(sk.KDE(bandwidth=rule), xs).log_pdf(unseen) for xs in samples]
            return f"{np.minimum(law.logpdf(unseen) - logs, 50).mean():.3f}"

        few, many = (law.rvs((10, n), random_state=rng) for n in (1000, 20_000))
        single = sum(len(fitted(sk.KDE(), xs).peaks()) == 1 for xs in many)
        return name, error(few, "auto"), error(many, "auto"), error(many, "isj"), single

    header = ["law", "n = 1,000", "n = 20,000", '"isj", n = 20,000', "samples with one peak"]
    print_table(header, (row(*law) for law in LAWS.items()))


def direct_sum(rows, root, places):
    """The Gaussian kernel sum with the bandwidth matrix `root`, over the rows within 7 widths."""
    columns, places = (np.linalg.solve(root, table.T) for table in (rows, places))
    columns = columns.take(np.argsort(columns[0]), axis=1)
    for place in places.T:
        near = columns[:, slice(*np.searchsorted(columns[0], place[0] + np.array([-7, 7])))]
        near = near.compress(np.abs(near[1] - place[1]) < 7, axis=1)
        total = np.exp(-0.5 * np.square(near - place[:, None]).sum(axis=0)).sum()
        yield total / (len(rows) * abs(np.linalg.det(root)) * (2 * np.pi) ** (len(root) / 2))


def print_many_rows():
    def row(features, correlation):
        rows = related(10_000_000, features, correlation)
        density = fitted(sk.MultivariateKDE(), rows)
        # The first rows are draws from the density, so their relative errors average to the L1.
        direct = list(direct_sum(rows, density._rows.kernel_matrix(), rows[:150]))
        error = np.abs(density.pdf(rows[:150]) / direct - 1).mean()
        return features, correlation, f"{density._raw_memory_usage / 1e6:.1f}", f"{error:.4f}"

    header = ["features", "correlation", "MB", "L1 from the direct sum"]
    print_table(header, (row(d, correlation) for d in (2, 3) for correlation in (0, 0.9, 0.99)))


def main():
    print_density_errors()
    print_skewed_laws()
    print_many_rows()

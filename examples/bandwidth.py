"""Bin size and bandwidth on a uniform sample: too small is noisy, and too large is biased."""

import matplotlib.pyplot as plt
import numpy as np

import streamkde as sk

sample = np.random.default_rng(0).random(500)
x = np.linspace(-2, 3, 10_001)
truth = (x >= 0) & (x < 1)

rows = {
    "bin width": {width: sk.Histogram(width) for width in (0.01, 0.1, 0.7)},
    "bandwidth": {width: sk.KDE(bandwidth=width) for width in (0.003, 0.03, 0.3)},
}
error = {setting: [] for setting in rows}
figure, panels = plt.subplots(2, 3, figsize=(10, 5), sharex=True, sharey=True, layout="tight")
for row, (setting, densities) in zip(panels, rows.items(), strict=True):
    for ax, (width, density) in zip(row, densities.items(), strict=True):
        density.update_many(sample)
        error[setting].append(np.trapezoid((density.pdf(x) - truth) ** 2, x))
        ax.fill_between([0, 1], 1, color="0.87")
        sk.plot(density, ax, over=(-0.5, 1.5), linewidth=1)
        ax.set_title(f"{setting} {width}: ISE {error[setting][-1]:.3f}")
        print(ax.get_title())
figure.savefig("bandwidth.png", dpi=80)

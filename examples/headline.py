"""A simulated pump that runs at four levels: the streaming KDE finds them, with no settings."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import streamkde as sk

LEVELS, NOISE = np.array([12.0, 38.0, 46.0, 75.0]), np.array([1.0, 1.2, 1.5, 4.0])
rng = np.random.default_rng(1)
states = np.repeat(rng.choice(4, 50), 100)
power = rng.normal(LEVELS[states], NOISE[states])

kde, gaussian = sk.KDE(), sk.Gaussian()
for reading in power:
    kde.update(reading)
    gaussian.update(reading)

x = np.linspace(0, 95, 1000)
truth = stats.norm.pdf(x[:, None], LEVELS, NOISE) @ np.bincount(states) / len(states)
scipy_default = stats.gaussian_kde(power)(x)
estimates = {"sk.KDE": kde.pdf(x), "SciPy": scipy_default, "Gaussian": gaussian.pdf(x)}
misplaced = {name: np.trapezoid(abs(pdf - truth), x) / 2 for name, pdf in estimates.items()}
for name, share in misplaced.items():
    print(f"{name}: {share:.0%} of the probability is misplaced")

figure, (stream, ax) = plt.subplots(1, 2, figsize=(11, 3.8), width_ratios=[2, 3], layout="tight")
stream.plot(power, ".", markersize=1.5, color="0.35")
stream.set(title="A simulated pump, one reading at a time", xlabel="reading", ylabel="power (kW)")
ax.fill_between(x, truth, color="0.87", label="true density")
sk.plot(kde, ax, over=(0, 95), label="streamkde KDE()", linewidth=2, zorder=3)
ax.plot(x, scipy_default, label="SciPy gaussian_kde, default")
sk.plot(gaussian, ax, over=(0, 95), label="Gaussian", linestyle="--", color="0.3")
ax.set(title=f"Its density after {len(power):,} readings", xlabel="power (kW)", xlim=(0, 95))
for panel in (stream, ax):
    panel.spines[["top", "right"]].set_visible(False)
figure.savefig("headline.png", dpi=120)

"""Two groups compared by their densities, as Izenman (2013) does for coronary heart rates.

That data is not public, so this takes river's WaterFlow, the log of a water pipe, and compares
the flow by night and by day.
"""

import matplotlib.pyplot as plt
from river import datasets

import streamkde as sk

groups = {"night (0 to 6 h)": sk.KDE(), "day (6 to 24 h)": sk.KDE()}
night, day = groups.values()
for row, flow in datasets.WaterFlow():
    (night if row["Time"].hour < 6 else day).update(flow)
for name, kde in groups.items():
    print(f"{name}: {kde.n_samples:.0f} readings, median {kde.quantile(0.5):.1f} l/s")

figure, ax = plt.subplots(figsize=(8, 3.6), layout="tight")
sk.plot(groups, ax, over=(95, 110)).set_xlabel("flow (l/s)")
figure.savefig("two_groups.png", dpi=80)

"""The paper of the 1872 Hidalgo stamps (Izenman and Sommer 1988) comes in seven thicknesses.

Usage: python stamps.py STAMPS.csv

The file needs a column `thickness`, in mm, and may have `year`, the consignment. The data is in
the R package multimode: write.csv(multimode::stamps1, "stamps.csv")
"""

import sys

import matplotlib.pyplot as plt

import streamkde as sk
from streamkde.feeds import read_log

if len(sys.argv) < 2:
    print(__doc__)
    sys.exit()

kde = sk.KDE(bandwidth=0.0015)
try:
    groups = {"all": sk.fit(sys.argv[1], kde, columns="thickness")}
    if "year" in read_log(sys.argv[1]).names:
        groups |= sk.fit(sys.argv[1], kde, columns="thickness", by="year")
except ValueError as error:
    sys.exit(str(error))
for name, density in groups.items():
    print(f"{name}: modes at", ", ".join(f"{mode:.4f}" for mode in density.modes()))

figure, ax = plt.subplots(figsize=(8, 3.6), layout="tight")
sk.plot(groups, ax).set(title="Hidalgo stamps, bandwidth 0.0015", xlabel="thickness (mm)")
modes = groups["all"].modes()
ax.plot(modes, groups["all"].pdf(modes), "o", color="C0")
figure.savefig("stamps.png", dpi=80)

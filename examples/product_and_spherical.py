"""Epanechnikov's kernel in two dimensions: the product covers a square, the spherical a disc."""

import matplotlib.pyplot as plt
import numpy as np

import streamkde as sk

rng = np.random.default_rng(0)
x, y = rng.normal(rng.choice([0, 3], 600), 0.8, (2, 600))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.4), layout="tight")
kernels, estimates = {}, {}
for form in ("product", "spherical"):
    kernels[form] = sk.MultivariateKDE("epanechnikov", bandwidth=1.0, form=form)
    kernels[form].update({"x": 0.0, "y": 0.0})
    estimates[form] = sk.MultivariateKDE("epanechnikov", form=form)
    estimates[form].update_many({"x": x, "y": y})
    print(f"{form}: density {kernels[form].pdf({'x': 0.8, 'y': 0.8}):.3f} at (0.8, 0.8)")

sk.plot(kernels, left, over={"x": (-1.4, 1.4), "y": (-1.4, 1.4)})
left.set(title="One row at the origin, bandwidth 1", aspect="equal")
right.scatter(x, y, s=2, color="0.6")
sk.plot(estimates, right).set(title="600 rows, automatic bandwidth", aspect="equal")
figure.savefig("product_and_spherical.png", dpi=80)

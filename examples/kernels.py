"""The eight kernels. At the bandwidth that a rule picks for each, their estimates nearly agree."""

import matplotlib.pyplot as plt
import numpy as np

import streamkde as sk

KERNELS = [
    "rectangular",
    "triangular",
    "epanechnikov",
    "biweight",
    "triweight",
    "cosine",
    "gaussian",
    "laplace",
]
rng = np.random.default_rng(0)
sample = rng.normal(rng.choice([0, 4], 1000))

shapes = {kernel: sk.KDE(kernel, bandwidth=1.0) for kernel in KERNELS}
estimates = {kernel: sk.KDE(kernel, bandwidth="sj") for kernel in KERNELS}
x = np.linspace(-6, 10, 2000)
for kernel in KERNELS:
    shapes[kernel].update(0.0)
    estimates[kernel].update_many(sample)
distance = {
    kernel: np.trapezoid(abs(kde.pdf(x) - estimates["gaussian"].pdf(x)), x)
    for kernel, kde in estimates.items()
}
for kernel, kde in estimates.items():
    print(
        f"{kernel}: bandwidth {kde.current_bandwidth:.2f}, L1 {distance[kernel]:.3f} from gaussian"
    )

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="tight")
sk.plot(shapes, left, over=(-2.5, 3.5)).set_title("One reading at 0, bandwidth 1")
sk.plot(estimates, right, linewidth=1).set_title('1,000 readings, bandwidth "sj"')
right.get_legend().remove()
figure.savefig("kernels.png", dpi=80)

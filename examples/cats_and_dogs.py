"""Cat or dog, by weight (simulated). A bell curve fails when dogs come in two sizes."""

import matplotlib.pyplot as plt
import numpy as np

import streamkde as sk

rng = np.random.default_rng(0)


def animals(dog_sizes, n=3000):
    for animal in rng.choice(["cat", "dog"], n).tolist():
        mean, sd = (5.0, 0.8) if animal == "cat" else dog_sizes[rng.integers(len(dog_sizes))]
        yield rng.normal(mean, sd), animal


cases = {"medium dogs": [(10.0, 2.0)], "toy and large dogs": [(3.2, 0.3), (18.0, 2.0)]}
densities = [sk.Gaussian(), sk.EpsilonBall(epsilon=0.25), sk.KNNDensity()]
accuracy = {}
figure, panels = plt.subplots(2, 3, figsize=(10, 5), sharex="row", sharey="row", layout="tight")
for row, (case, dog_sizes) in zip(panels, cases.items(), strict=True):
    stream = list(animals(dog_sizes))
    for ax, density in zip(row, densities, strict=True):
        model, right = sk.BayesClassifier(density), 0
        by_class = {"cat": density.clone(), "dog": density.clone()}
        for kg, animal in stream:
            right += model.predict_one({"kg": kg}) == animal
            model.learn_one({"kg": kg}, animal)
            by_class[animal].update(kg)
        name = type(density).__name__
        accuracy[case, name] = right / len(stream)
        print(f"{case}, {name}: {accuracy[case, name]:.1%} right")
        sk.plot(by_class, ax, over=(0, 25), linewidth=1)
        ax.set(title=f"{name}: {accuracy[case, name]:.0%} right", xlabel=f"kg, with {case}")
figure.savefig("cats_and_dogs.png", dpi=80)

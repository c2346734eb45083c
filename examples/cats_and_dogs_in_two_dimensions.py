"""Cat or dog, by height and weight (simulated). One neighbour follows the noise; more do not."""

import matplotlib.pyplot as plt
import numpy as np

import streamkde as sk

rng = np.random.default_rng(0)


def animals(n):
    dog = rng.random(n) < 0.5
    cm = np.where(dog, rng.normal(32, 6, n), rng.normal(25, 3, n))
    kg = np.where(dog, 0.2 * cm, 0.18 * cm) * rng.lognormal(0, 0.15, n)
    return [{"cm": h, "kg": w} for h, w in zip(cm, kg, strict=True)], np.where(dog, "dog", "cat")


(rows, labels), (new_rows, new_labels) = animals(300), animals(3000)
accuracy = {}
figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharex=True, sharey=True, layout="tight")
for ax, k in zip(panels, (1, 5, 25), strict=True):
    model = sk.KNNClassifier(k=k)
    for row, label in zip(rows, labels, strict=True):
        model.learn_one(row, label)
    accuracy[k] = np.mean([model.predict_one(row) for row in new_rows] == new_labels)
    print(f"k = {k}: {accuracy[k]:.1%} of new animals right")
    sk.plot(model, ax, over={"cm": (14, 50), "kg": (2, 12)})
    points = [[row[name] for row in rows] for name in ("cm", "kg")]
    ax.scatter(*points, s=6, c=np.where(labels == "cat", "C0", "C1"))
    ax.set(title=f"k = {k}: {accuracy[k]:.0%} right", xlim=(14, 50), ylim=(2, 12))
figure.savefig("cats_and_dogs_in_two_dimensions.png", dpi=80)

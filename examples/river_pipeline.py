"""The classifiers in river's pipelines, each predicting a row before it learns it."""

import matplotlib.pyplot as plt
from river import datasets, evaluate, metrics, naive_bayes, preprocessing

import streamkde as sk

models = {
    "river GaussianNB": preprocessing.StandardScaler() | naive_bayes.GaussianNB(),
    "BayesClassifier()": preprocessing.StandardScaler() | sk.BayesClassifier(),
}
rows, labels = zip(*datasets.Bananas().take(1000), strict=True)
accuracy = {}
figure, panels = plt.subplots(1, 2, figsize=(9, 4), layout="tight")
for ax, (name, model) in zip(panels, models.items(), strict=True):
    score = evaluate.progressive_val_score(datasets.Bananas(), model, metrics.Accuracy())
    accuracy[name] = score.get()
    print(f"{name}: {score}")
    points = [[row[feature] for row in rows] for feature in "12"]
    ax.scatter(*points, s=3, c=[f"C{label:d}" for label in labels])
    sk.plot(model, ax, over=["1", "2"]).set_title(f"{name}: {accuracy[name]:.1%} right")
figure.savefig("river_pipeline.png", dpi=80)

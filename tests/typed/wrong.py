"""A user's script with a mistake on each line that ends in mypy's code for it."""

import numpy as np

import streamkde as sk

kde, joint, detector = sk.KDE(), sk.MultivariateKDE(), sk.AnomalyDetector()

sk.KernelDensity()  # attr-defined
sk.KDE(bandwith=0.5)  # call-arg
sk.KDE(window=[100])  # arg-type
kde.fit([1.0])  # attr-defined
kde.update("1.5")  # arg-type
kde.update([1.0, 2.0])  # arg-type
kde.update(np.zeros(3))  # arg-type
kde.update(1.0, t="2026-01-01")  # arg-type
kde.update_many(1.0)  # arg-type
kde.update_many(["1.5"])  # arg-type
kde.pdf("1.5")  # arg-type
kde.pdf(1.0).sum()  # attr-defined
one: float = kde.cdf([1.0, 2.0])  # assignment
len(kde.quantile(0.5))  # arg-type
kde.sample(2.5)  # call-overload
kde.sample()[0]  # index
kde.mean()  # operator
kde.merge(sk.Gaussian())  # arg-type
kde.clone().mu + 1  # attr-defined
joint.update([1.0, 2.0])  # arg-type
joint.update_many({"a": 1.0})  # arg-type
joint.pdf(1.0)  # call-overload
joint.pdf({"a": 1.0}).sum()  # attr-defined
sk.Seasonal().at("03:00").mu + 1  # attr-defined
sk.Seasonal(joint)  # arg-type
sk.AnomalyDetector(sk.KDE)  # arg-type
detector.score_one(1.0)  # arg-type
sk.DriftDetector().update({"a": 1.0})  # arg-type
trend = sk.DriftDetector().drift_kind == "trend"  # comparison-overlap
sk.BayesClassifier().predict_proba_one({"a": 1.0}).argmax()  # attr-defined
sk.BayesClassifier().learn_one([1.0, 2.0], "cat")  # arg-type
sk.BayesClassifier(sk.KDE)  # arg-type

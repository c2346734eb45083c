"""A user's script that mypy must pass, and that runs."""

import datetime as dt
from collections import OrderedDict
from decimal import Decimal
from typing import Any, assert_type

import numpy as np
import polars as pl
from numpy.typing import NDArray
from river.proba.base import ContinuousDistribution

import streamkde as sk

Floats = NDArray[np.float64]
xs: Floats = np.random.default_rng(0).normal(size=50)
noon = dt.datetime(2026, 1, 1, 12)

kde = sk.KDE("epanechnikov", bandwidth=0.5, window="24h")
for x in (1, 2.5, np.float32(3), np.int64(4), Decimal(5), True, None):
    kde.update(x, w=np.float32(2), t=noon)
kde.update_many(xs, w=np.ones(50), t=np.datetime64(noon))
kde.update_many((x for x in range(3)), t=[noon] * 3)
kde.update_many(pl.Series([1.0, None]), t=noon)
kde.advance(noon)
kde.merge(assert_type(kde.clone(), sk.KDE))
assert_type(kde.pdf(1), float)
assert_type(kde(np.float32(1)), float)
assert_type(kde.pdf(xs), Floats)
assert_type(kde.log_pdf([1, 2]), Floats)
assert_type(kde.cdf([[1.0], [2.0]]), Floats)
assert_type(kde.sf(np.float64(1)), float)
assert_type(kde.quantile(0.5), float)
assert_type(kde.quantile((0.1, 0.9)), Floats)
assert_type(kde.sample(), float)
assert_type(kde.sample(np.int64(3)), Floats)
assert_type(kde.hdr(np.float32(0.9)), list[tuple[float, float]])
assert_type(kde.seed, int | None)
assert_type(sk.distance(kde, kde, "ks"), float)
assert_type(sk.Gaussian().sample(3), Floats)
assert_type(sk.KNNDensity().radius(1.0), float)
assert_type(sk.EpsilonBall().fraction(xs), Floats)
for_river: ContinuousDistribution = kde

states = sk.Categorical()
states.update_many(["on", "off", None])
assert_type(states.pdf("on"), float)
assert_type(states.pdf(["on", "off"]), Floats)
assert_type(states.sample(2), list[Any])

row: dict[str, float] = {"a": 1.0, "b": 2.0}
frame = pl.DataFrame({"a": xs, "b": xs[::-1]})
joint = sk.MultivariateKDE(features=["a", "b"])
joint.update(OrderedDict(row), w=np.int64(2))
joint.update_many(frame)
joint.update_many(xs.reshape(25, 2))
assert_type(joint.pdf(row), float)
assert_type(joint.pdf({"a": 1, "b": None}), float)
assert_type(joint.pdf(frame), Floats)
assert_type(joint.pdf([row, row]), Floats)
assert_type(joint.log_pdf({"a": xs}), Floats)
assert_type(joint.sample(2), list[dict[Any, Any]])
assert_type(joint.grid({"a": (0, 1), "b": (0, 1)}, np.int64(4))[2], Floats)
joint.given(OrderedDict(a=1.0)).cdf(0.0)

parts = {"state": sk.Categorical()}
mixed = sk.Independent(sk.Gaussian(), parts)
mixed.update({"speed": 1.0, "state": "on"})
assert_type(mixed.pdf({"speed": 1.0, "state": "on"}), float)

daily = sk.Seasonal()
daily.update(1.0, t=noon)
assert_type(daily.at("12:00"), sk.KDE)
assert_type(sk.Seasonal(sk.Categorical()).at(dt.time(3)), sk.Categorical)

detector = sk.AnomalyDetector.from_fitted(sk.Gaussian())
detector.learn_one(OrderedDict(row), t=noon)
detector.learn_many(frame)
detector.score_many(frame)
assert_type(detector.is_anomaly_one(row), bool)
assert_type(detector.fitted_density.pdf(row), float)
sk.DriftDetector().update(np.float32(1))

model = sk.BayesClassifier(sk.KDE())
model.learn_one(OrderedDict(row), np.bool_(True), w=np.float32(2), t=noon)
model.learn_many(frame, pl.Series(xs > 0))
assert_type(model.predict_proba_one(row), dict[Any, float])
assert_type(model.predict_proba_many(frame), pl.DataFrame)
assert_type(model.predict_proba_many(xs.reshape(25, 2)), Floats)
sk.KNNClassifier(weighted=True).learn_one({"kg": 4.5, "coat": "tabby"}, "cat")

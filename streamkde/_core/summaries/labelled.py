"""The features and the classes of a summary of rows."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from streamkde._core.base.c_types import Flag, Index, IntVector, Vector
from streamkde._core.base.exported import State, floats, require
from streamkde._core.summaries.base import ShelvedSummary, Summary
from streamkde._core.summaries.counts import canonical_order

MOST_CLASSES = 10_000
NO_INTEGERS = cython.declare(IntVector, np.zeros(0, np.intc))
NO_NUMBERS = cython.declare(Vector, np.zeros(0))


@cython.cclass
class LabelledSummary(ShelvedSummary):
    """Each feature has a column, and each class a group with its weight."""

    names: list[Any]
    columns: dict[Any, int]
    arrival: list[Any]  # the names in the order in which they came, which an array's columns take
    roles: list[str]  # how errors name each feature
    most_features: Index

    labels: list[Any]
    groups: dict[Any, int]
    ranking: IntVector  # the classes in canonical order
    group_weights: Vector
    group_counts: IntVector
    live_groups: Index
    answered: Index  # 0 if anything has changed since the last query

    _transient = "answered"

    def __init__(self) -> None:
        self.names, self.arrival, self.columns, self.roles = [], [], {}, []
        self.labels, self.groups, self.shelf = [], {}, {}
        self.most_features = 10_000
        self.ranking = self.group_counts = NO_INTEGERS
        self.group_weights = NO_NUMBERS

    def export(self, window: Any) -> State:
        return super().export(window) | {
            "features": list(self.names),
            "arrival": [self.columns[name] for name in self.arrival],
            "classes": list(self.labels),
            "class_weights": np.array(self.group_weights),
            "class_counts": np.array(self.group_counts, float),
        }

    def restore(self, state: State) -> None:
        names = list(state["features"])
        self.check_features([name for name in names if name not in self.columns])
        require(names[: len(self.names)] == self.names, "the order of the features")
        self.names, self.roles = names, [f"feature {name!r}" for name in names]
        self.columns = {name: column for column, name in enumerate(names)}
        self.arrival = [names[column] for column in state.get("arrival", range(len(names)))]
        require(len(self.columns) == len(names) == len(set(self.arrival)), "a feature named twice")
        super().restore(state)
        self.suit_features()
        self.reshape()
        self.add_groups(list(dict.fromkeys(state["classes"])))
        self.group_weights = floats(state["class_weights"], len(self.labels))
        counts = floats(state["class_counts"], len(self.labels))
        require(((counts >= 0) & (counts < 2**31)).all(), "a class's count")
        require(bool(self.labels) or self.count == 0, "rows of no class")
        self.group_counts = counts.astype(np.intc)
        self.live_groups = int(np.count_nonzero(counts))

    @cython.cfunc
    def suit_features(self) -> None:
        """Fit the working space to the features, which have changed."""
        raise NotImplementedError

    @cython.cfunc
    def suit_classes(self) -> None:
        raise NotImplementedError

    def known_features(self) -> list[Any]:
        return list(self.names)

    @cython.cfunc
    def check_feature(self, name: Any) -> None:
        """Refuse a new feature that the settings do not cover."""

    @cython.cfunc
    def reshape(self) -> None:
        """Make room for features and classes that have been added."""
        raise NotImplementedError

    @cython.cfunc
    def rename(self, column: Index) -> None:
        """Hand an empty column to the feature that now has its place in `names`."""
        raise NotImplementedError

    @cython.cfunc
    def readings_of(self, column: Index) -> Index:
        raise NotImplementedError

    @cython.cfunc
    def check_features(self, names: list[Any]) -> None:
        if len(self.names) + len(names) > self.most_features:
            raise ValueError(f"there are more features than the limit of {self.most_features:,}")
        for name in names:
            self.check_feature(name)

    @cython.cfunc
    def add_features(self, names: list[Any], in_hand: Any) -> None:
        """New features go in canonical order, so that the order within a row changes no digit.

        Among many, they take the columns of forgotten ones that are not `in_hand`, if given.
        """
        many: Flag = in_hand is not None and len(self.names) >= 32
        idle = [j for j in range(len(self.names) if many else 0) if not self.readings_of(j)]
        idle = [j for j in idle if self.names[j] not in in_hand]
        for name in canonical_order(names):
            if idle:
                column: Index = idle.pop()
                del self.columns[self.names[column]]
                self.names[column], self.roles[column] = name, f"feature {name!r}"
                self.rename(column)
            else:
                column = len(self.names)
                self.names.append(name)
                self.roles.append(f"feature {name!r}")
            self.columns[name] = column
        self.arrival = [name for name in self.arrival if name in self.columns] + names
        self.suit_features()
        self.reshape()

    @cython.cfunc
    def check_labels(self, labels: Any) -> None:
        if len(self.labels) + sum([label not in self.groups for label in labels]) > MOST_CLASSES:
            raise ValueError(f"there are more classes than the limit of {MOST_CLASSES:,}")

    @cython.cfunc
    def group_of(self, label: Any) -> Index:
        group = self.groups.get(label)
        if group is None:
            self.add_groups([label])
            return len(self.labels) - 1
        return group

    @cython.cfunc
    def add_groups(self, labels: list[Any]) -> None:
        """For those of these distinct labels that are new."""
        new = [label for label in labels if label not in self.groups]
        if not new:
            return
        self.check_labels(new)
        weights: Vector = np.zeros(len(self.labels) + len(new))
        counts: IntVector = np.zeros(weights.shape[0], np.intc)
        ranking: IntVector = np.zeros(weights.shape[0], np.intc)
        group: Index
        for group in range(len(self.labels)):
            weights[group], counts[group] = self.group_weights[group], self.group_counts[group]
        for group, label in enumerate(new, len(self.labels)):
            self.groups[label] = group
        self.labels += new
        for group, label in enumerate(canonical_order(self.labels)):
            ranking[group] = self.groups[label]
        self.group_weights, self.group_counts, self.ranking = weights, counts, ranking
        self.suit_classes()
        self.reshape()

    @cython.cfunc
    def count_in_group(self, group: Index, count: Index, weight: float) -> None:
        self.answered = 0
        self.live_groups -= self.group_counts[group] > 0
        self.group_counts[group] = min(self.group_counts[group] + count, 2147483647)
        self.live_groups += self.group_counts[group] > 0
        left: float = self.group_weights[group] + weight
        if self.group_counts[group] == 0:
            left = 0.0
        elif weight < -65536.0 * left:
            left, self.stale = max(left, -1e-17 * weight), True
        self.group_weights[group] = left

    @cython.cfunc
    def rescale(self, factor: float) -> None:
        self.answered = 0
        group: Index
        for group in range(len(self.labels)):
            self.group_weights[group] *= factor
            if self.group_weights[group] < 1e-70 and not self.removable:
                self.count_in_group(group, -self.group_counts[group], 0.0)

    @cython.cfunc
    def wipe(self) -> None:
        self.answered = self.live_groups = 0
        np.asarray(self.group_weights).fill(0.0)
        np.asarray(self.group_counts).fill(0)

    @cython.cfunc
    def absorb(self, other: Summary, factor: float) -> None:
        theirs: LabelledSummary = cython.cast(LabelledSummary, other, typecheck=True)
        self.take_names(theirs)
        group: Index
        for group in range(len(theirs.labels)):
            self.count_in_group(
                self.groups[theirs.labels[group]],
                theirs.group_counts[group],
                theirs.group_weights[group] * factor,
            )

    @cython.cfunc
    def take_names(self, other: LabelledSummary) -> None:
        """Learn another's features and labels."""
        new = [name for name in other.arrival if name not in self.columns]
        self.check_features(new)
        self.check_labels(other.labels)
        if new:
            self.add_features(new, None)
        self.add_groups(other.labels)

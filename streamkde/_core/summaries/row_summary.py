"""What all summaries of rows share: features, classes, and the row in hand."""

from __future__ import annotations

import itertools
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs
from cython.cimports.libc.string import memcmp

from streamkde._core.base.c_types import Bits, Flag, Index, IntVector, Matrix, Vector
from streamkde._core.base.exported import (
    State,
    floats,
    require,
)
from streamkde._core.base.inputs import reading
from streamkde._core.base.random_numbers import RandomNumbers
from streamkde._core.base.vectors import scrambled, widened
from streamkde._core.summaries.base import ShelvedSummary, Summary
from streamkde._core.summaries.counts import canonical_order, category, category_code

MOST_CLASSES = 10_000


@cython.cclass
class RowSummary(ShelvedSummary):
    """A density of rows for each class. A plain density is the case of one class.

    `read` stages a row, as doubles in the order of `names` with NaN for what is missing.
    `weigh` then puts the log density of each class at that row in `evidence`.
    """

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
    answers_for_all: Flag  # there is evidence even for a class with no remembered rows

    row: Vector
    categories: dict[int, Any] | None  # the staged values of categorical columns
    group: Index
    restaging: Flag
    interprets_all: Flag  # even a float may be wrong for its feature
    nulls: Index  # in the last row that was read
    evidence: Vector
    terms: Vector  # working values, one a class
    asked: Vector  # the row that `evidence` is for, if `answered`
    answered: Index
    last_names: list[Any]
    last_columns: IntVector

    _transient = (
        "row group restaging interprets_all nulls evidence terms asked answered "
        "last_names last_columns"
    )

    def __init__(self) -> None:
        self.names, self.arrival, self.columns, self.roles = [], [], {}, []
        self.labels, self.groups, self.shelf = [], {}, {}
        self.most_features = 10_000
        self.ranking = np.zeros(0, np.intc)
        self.group_counts = np.zeros(0, np.intc)
        self.group_weights = np.zeros(0)
        RowSummary._reset_caches(self)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # The last query is no part of the state.
        state["categories"] = None if self.categories is None else {}
        return state

    def _reset_caches(self) -> None:
        self.row = np.full(2 * len(self.names) + 1, NAN)
        self.asked = np.full(2 * len(self.names) + 1, NAN)
        self.evidence = np.zeros(len(self.labels) + 1)
        self.terms = np.zeros(len(self.labels) + 1)
        self.last_names = list(self.names)
        self.last_columns = np.arange(len(self.names), dtype=np.intc)
        self.answered = 0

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
        RowSummary._reset_caches(self)
        self.reshape()
        for label in state["classes"]:
            self.group_of(label)
        self.group_weights = floats(state["class_weights"], len(self.labels))
        counts = floats(state["class_counts"], len(self.labels))
        require(((counts >= 0) & (counts < 2**31)).all(), "a class's count")
        require(bool(self.labels) or self.count == 0, "rows of no class")
        self.group_counts = counts.astype(np.intc)
        self.live_groups = int(np.count_nonzero(counts))

    def export_window(self, handles: Any) -> State:
        """Each row's class by its place, numbers by feature, and categories under their column."""
        packed = [self.shelf[int(handle)] for handle in handles.tolist()]
        lines = list(itertools.zip_longest(*packed)) or [()]
        lines += [(None,) * len(packed)] * (len(self.names) + 1 - len(lines))
        categories = {
            j: list(lines[j + 1]) for j, name in enumerate(self.names) if self.is_categorical(name)
        }
        numbers = [
            (None,) * len(packed) if j - 1 in categories else lines[j] for j in range(len(lines))
        ]
        table = np.array(numbers, float)
        return {"classes": table[0], "values": table[1:], "categories": categories}

    def restore_window(self, window: State, weights: Any) -> Any:
        classes, values = self.checked_window(window, len(weights))
        lines = [[x if x == x else None for x in line] for line in values.tolist()]
        for column, categories in window["categories"].items():
            lines[column] = categories
        for group, *row in zip(classes.tolist(), *lines, strict=True):
            self.shelved += 1
            self.shelf[self.shelved] = [group, *row]
        return np.arange(1.0, self.shelved + 1)

    def checked_window(self, window: State, size: int) -> tuple[Any, Any]:
        classes, values = (
            floats(window["classes"], size),
            floats(window["values"], len(self.names), size),
        )
        require(((classes >= 0) & (classes < len(self.labels))).all(), "a row's class")
        require(not np.isinf(values).any(), "a reading")
        return classes.astype(int), values

    def known_features(self) -> list[Any]:
        return list(self.names)

    def mean_and_variance(self, column: Index) -> Any:
        """Of a numeric feature of a plain density."""
        raise NotImplementedError

    @cython.cfunc
    def check_feature(self, name: Any) -> None:
        """Refuse a new feature that the settings do not cover."""

    @cython.cfunc
    def is_categorical(self, name: Any) -> Flag:
        return False

    @cython.cfunc
    def accept(self, name: Any, value: float) -> None:
        """Refuse a value that may not be learned."""

    @cython.cfunc
    def reshape(self) -> None:
        """Make room for features and classes that have been added."""
        raise NotImplementedError

    @cython.cfunc
    def rename(self, column: Index) -> None:
        """Hand an empty column to the feature that now has its place in `names`."""
        raise NotImplementedError

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        """Guarded evidence is for comparing: it is finite, and ranks what has density 0."""
        raise NotImplementedError

    @cython.cfunc
    def spread(self, column: Index) -> float:
        """A feature's scale over all classes, or 0 if it has none."""
        raise NotImplementedError

    @cython.cfunc
    def settings(self, group: Index) -> dict[Any, Any]:
        return {}

    @cython.cfunc
    def readings_of(self, column: Index) -> Index:
        raise NotImplementedError

    @cython.cfunc
    def quantile(self, column: Index, q: float) -> Any:
        raise NotImplementedError

    @cython.cfunc
    def cdf(self) -> float:
        raise NotImplementedError

    @cython.cfunc
    def draw(self, rng: RandomNumbers) -> dict[Any, Any]:
        raise NotImplementedError

    @cython.cfunc
    def mode(self) -> dict[Any, Any]:
        raise NotImplementedError

    @cython.cfunc
    def observe(self, weight: float) -> None:
        """See the staged row and its class before they are learned."""

    @cython.cfunc
    def take_history(self, other: Any) -> None:
        """In a merge, take in what the other has observed."""

    @cython.cfunc
    def default_prior(self, group: Index) -> float:
        return self.group_weights[group]

    @cython.cfunc
    def learn_block(self, block: Matrix, groups: IntVector, n: Index, coming: Index) -> Flag:
        """Learn n rows of weight 1, which are the block's columns, if there is a quick way.

        The batch has so many more `coming`.
        """
        return False

    @cython.cfunc
    def weigh_block(self, block: Matrix, n: Index, guarded: Flag, out: Matrix) -> Flag:
        """Put the evidence for n rows in the columns of `out`, if there is a quick way."""
        return False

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
        RowSummary._reset_caches(self)
        self.reshape()

    @cython.cfunc
    def check_labels(self, labels: Any) -> None:
        if len(self.labels) + sum([label not in self.groups for label in labels]) > MOST_CLASSES:
            raise ValueError(f"there are more classes than the limit of {MOST_CLASSES:,}")

    @cython.cfunc
    def group_of(self, label: Any) -> Index:
        group = self.groups.get(label)
        if group is None:
            self.check_labels([label])
            group = self.groups[label] = len(self.labels)
            self.labels.append(label)
            self.group_weights = widened(self.group_weights, group + 1)
            self.group_counts = widened(self.group_counts, group + 1)
            self.ranking = np.array([self.groups[y] for y in canonical_order(self.labels)], np.intc)
            self.evidence, self.terms = np.zeros(group + 2), np.zeros(group + 2)
            self.answered = 0
            self.reshape()
        return group

    @cython.cfunc
    def read(self, x: Any, learning: Flag) -> Index:
        """Stage a row, and count its values. Only a row to be learned brings in new features."""
        if type(x) is not dict:
            if not hasattr(x, "items"):
                raise TypeError(f"a row must be a dict of features, not {x!r:.60}")
            x = dict(x.items())
        features: dict[Any, Any] = x
        j: Index
        for j in range(len(self.names)):
            self.row[j] = NAN
        present: Index = 0
        nulls: Index = 0
        new: list[Any] | None = None
        k: Index = 0
        for name, value in features.items():
            # Rows mostly come with the same keys in the same order.
            if k < len(self.last_names) and self.last_names[k] is name:
                j = self.last_columns[k]
            else:
                j = self.columns.get(name, -1)
                if k < len(self.last_names) and j >= 0:
                    self.last_names[k], self.last_columns[k] = name, j
            k += 1
            if j < 0 and self.takes_apart(name, value, learning):
                continue
            number: float = value if type(value) is float else NAN
            if self.interprets_all or self.categories is not None or not fabs(number) < 1e300:
                number = self.interpret(name, value, j, learning)
            if number != number:
                nulls += 1
            elif j < 0:
                new = new or []
                new.append(name)
            else:
                self.row[j] = number
                present += 1
        if new is not None:
            self.check_features(new)
            self.add_features(new, None if self.restaging else features)
            return self.read(features, True)
        self.nulls = nulls
        return present

    @cython.cfunc
    def takes_apart(self, name: Any, value: Any, learning: Flag) -> Flag:
        """Deal with a feature that has no column, or return False to give it one."""
        return not learning

    @cython.cfunc
    def interpret(self, name: Any, value: Any, column: Index, learning: Flag) -> float:
        role = f"feature {name!r}" if column < 0 else self.roles[column]
        if self.categories is None:
            return reading(value, role)
        if self.is_categorical(name):
            value = category(value, role)
            if column >= 0:
                self.categories[column] = value
            return NAN if value is None else category_code(value)
        number: float = reading(value, role)
        if learning and number == number:
            self.accept(name, number)
        return number

    @cython.cfunc
    def staged(self) -> float:
        """The `x` that stands for the staged row: negative, and a digest of its values."""
        digest: Bits = self.group
        j: Index
        for j in range(len(self.names)):
            if self.row[j] == self.row[j]:
                digest += scrambled(self.row[j]) * (2 * j + 1)
        return -1.0 - cython.cast(cython.double, digest >> 12)

    @cython.cfunc
    def ask(self, guarded: Flag) -> None:
        """`weigh`, unless that was just done for this row: scoring and learning come paired."""
        n: Index = min(len(self.names), self.row.shape[0], self.asked.shape[0])
        same: Flag = memcmp(cython.address(self.row[0]), cython.address(self.asked[0]), 8 * n) == 0
        if same and self.answered == 1 + guarded and not self.categories:
            return
        self.answered = 0
        self.weigh(guarded)
        j: Index
        for j in range(n):
            self.asked[j] = self.row[j]
        self.answered = 1 + guarded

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
        theirs: RowSummary = cython.cast(RowSummary, other, typecheck=True)
        self.take_names(theirs)
        group: Index
        for group in range(len(theirs.labels)):
            self.count_in_group(
                self.groups[theirs.labels[group]],
                theirs.group_counts[group],
                theirs.group_weights[group] * factor,
            )

    @cython.cfunc
    def take_names(self, other: RowSummary) -> None:
        """Learn another's features and labels."""
        new = [name for name in other.arrival if name not in self.columns]
        self.check_features(new)
        self.check_labels(other.labels)
        if new:
            self.add_features(new, None)
        for label in other.labels:
            self.group_of(label)

    @cython.cfunc
    def value(self, column: Index) -> Any:
        if self.categories and column in self.categories:
            return self.categories[column]
        return self.row[column]

    @cython.cfunc
    def pack(self) -> Any:
        packed: list[Any] = [self.group]
        j: Index
        for j in range(len(self.names)):
            packed.append(self.value(j) if self.row[j] == self.row[j] else None)
        return packed

    @cython.cfunc
    def unpack(self, packed: Any) -> None:
        values: list[Any] = packed
        self.group = values[0]
        j: Index
        for j in range(len(self.names)):
            value = values[j + 1] if j + 1 < len(values) else None
            if value is None:
                self.row[j] = NAN
            elif self.categories is not None and self.is_categorical(self.names[j]):
                self.categories[j] = value
                self.row[j] = category_code(value)
            else:
                self.row[j] = value

    @cython.cfunc
    def unstage(self, x: float) -> Any:
        held = self.pack() if x >= 0.0 else None
        self.recall(x)
        values = {
            self.names[j]: self.value(j)
            for j in range(len(self.names))
            if self.row[j] == self.row[j]
        }
        exported = [values, self.labels[self.group]]
        if held is not None:
            self.unpack(held)
        return exported

    @cython.cfunc
    def stage(self, reading: Any) -> float:
        self.restaging = True
        self.read(reading[0], True)
        self.restaging = False
        self.group = self.group_of(reading[1])
        return self.staged()

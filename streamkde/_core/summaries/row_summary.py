"""What all summaries of rows share: the row in hand, and what may be asked of it."""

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
from streamkde._core.base.vectors import scrambled
from streamkde._core.summaries.counts import category, category_code
from streamkde._core.summaries.labelled import LabelledSummary


@cython.cclass
class RowSummary(LabelledSummary):
    """A density of rows for each class. A plain density is the case of one class.

    `read` stages a row, as doubles in the order of `names` with NaN for what is missing.
    `weigh` then puts the log density of each class at that row in `evidence`.
    """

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
    last_names: list[Any]
    last_columns: IntVector

    _transient = (
        "row group restaging interprets_all nulls evidence terms asked last_names last_columns"
    )

    def __init__(self) -> None:
        super().__init__()
        # With no feature and no class, there is nothing to make room for.
        self.row = self.asked = self.evidence = self.terms = self.group_weights
        self.last_names, self.last_columns = [], self.ranking

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        # The last query is no part of the state.
        state["categories"] = None if self.categories is None else {}
        return state

    def _reset_caches(self) -> None:
        self.suit_features()
        self.evidence, self.terms = np.zeros(len(self.labels) + 2), np.zeros(len(self.labels) + 2)

    @cython.cfunc
    def suit_features(self) -> None:
        n: Index = len(self.names)
        self.row, self.asked = np.empty(2 * n + 1), np.empty(2 * n + 1)
        self.row[:] = NAN
        self.last_names = list(self.names)
        self.last_columns = np.arange(n, dtype=np.intc)
        self.answered = 0

    @cython.cfunc
    def suit_classes(self) -> None:
        if self.evidence.shape[0] <= len(self.labels):
            size: Index = 2 * len(self.labels) + 1
            self.evidence, self.terms = np.zeros(size), np.zeros(size)
        self.answered = 0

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

    def mean_and_variance(self, column: Index) -> Any:
        """Of a numeric feature of a plain density."""
        raise NotImplementedError

    @cython.cfunc
    def is_categorical(self, name: Any) -> Flag:
        return False

    @cython.cfunc
    def accept(self, name: Any, value: float) -> None:
        """Refuse a value that may not be learned."""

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

"""Stored rows as classifiers get them: numbers, categories and counts side by side."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN, fabs, floor

from streamkde._core.base.c_types import Flag, Index, IntVector
from streamkde._core.base.exported import State, export_fields, floats, restore_amounts
from streamkde._core.base.inputs import NotANumberError, reading
from streamkde._core.base.vectors import widened
from streamkde._core.estimates.scanned import ScannedRows
from streamkde._core.estimates.sorts import (
    SPELLS_A_NUMBER,
    are_counts,
    are_levels,
    as_count,
    as_reading,
    as_word,
    can_be_count,
    is_often_absent,
    refuse_number,
)
from streamkde._core.summaries.bag import Bag
from streamkde._core.summaries.counts import canonical_order, category_code
from streamkde._core.summaries.labelled import LabelledSummary
from streamkde._core.summaries.moments import Moments

TRUTHS = (bool, np.bool_)
NUMBERS = (int, float, np.integer, np.floating, np.bool_)
# Up to so many names are noted as skipped even before they have had a value.
MOST_UNSEEN = cython.declare(cython.Py_ssize_t, 1000)
SORTING = {"likeness_to_text": "likeness_to_text", "rows_until_review": "until_review"}


@cython.cclass
class MixedRows(ScannedRows):
    """A category has a column of codes. A count has no column, and is kept in the bag."""

    is_text: IntVector  # by column
    bag: Bag
    counts: dict[Any, float]  # of the staged row
    likeness_to_text: float  # the share of recent rows that look like a text's
    until_review: Index
    row_is_like_text: Flag
    vouched: set[Any]  # features that the batch in hand shows to be categories
    skipped: set[Any]  # features that a row has named with no value, as no bag of words does
    blanks: list[Any]  # those of the staged row

    _transient = "counts row_is_like_text vouched blanks"

    def __init__(self, scaled: Flag) -> None:
        self.is_text = np.zeros(1, np.intc)
        self.bag, self.skipped = Bag(), set()
        super().__init__(scaled)
        self.answers_for_all = True

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.counts, self.vouched, self.blanks = {}, set(), []
        self.interprets_all = bool(np.count_nonzero(self.is_text))

    def export(self, window: Any) -> State:
        text = np.array(self.is_text, float)[: len(self.names)]
        sorts = {"text": text, "skipped": canonical_order(self.skipped)}
        return super().export(window) | sorts | export_fields(self, SORTING)

    def restore(self, state: State) -> None:
        super().restore(state)
        if "text" in state:
            self.is_text = np.append(floats(state["text"], len(self.names)) > 0, 0).astype(np.intc)
            self.interprets_all = bool(np.any(self.is_text))
            self.skipped = set(state["skipped"])
            restore_amounts(self, SORTING, state)

    def export_window(self, handles: Any) -> State:
        counted = {"bag": self.bag.export(handles.astype(int).tolist())} if self.bag.rows else {}
        return super().export_window(handles) | counted

    def restore_window(self, window: State, weights: Any) -> Any:
        handles = super().restore_window(window, weights)
        if "bag" in window:
            self.bag.restore(window["bag"], handles.astype(int).tolist())
        return handles

    def known_features(self) -> list[Any]:
        return [*self.names, *self.bag.postings]

    @cython.cfunc
    def knows(self, name: Any) -> Flag:
        return name in self.columns or name in self.bag.postings

    # Reading a row.

    @cython.cfunc
    def read(self, x: Any, learning: Flag) -> Index:
        before: dict[Any, float] = self.counts
        if before:
            self.counts = {}
        if self.blanks:
            self.blanks = []
        present: Index = ScannedRows.read(self, x, learning)
        if (before or self.counts) and (before is self.counts or before != self.counts):
            self.answered = 0
        if learning:
            self.row_is_like_text = self.is_like_text()
        return present + len(self.counts)

    @cython.cfunc
    def takes_apart(self, name: Any, value: Any, learning: Flag) -> Flag:
        if self.count == 0 or isinstance(as_word(value), (str, tuple)):
            if name in self.bag.postings and not self.restaging:
                reading(value, f"feature {name!r}")
            return not learning
        known: Flag = name in self.bag.postings
        count: float = NAN
        if type(value) is float:
            count = value
        elif learning or known or isinstance(value, NUMBERS):
            count = reading(value, f"feature {name!r}")
        if known:
            zeros: Flag = as_reading(self.bag.first_count(name)) == 0.0
            counted: Flag = count == 0.0 if zeros else can_be_count(count)
        else:
            counted = (learning or count != 0.0) and self.is_count(name, [count], self.count + 1)
        if counted:
            self.counts[name] = as_count(count)
        return counted or not learning

    @cython.cfunc
    def interpret(self, name: Any, value: Any, column: Index, learning: Flag) -> float:
        held: Flag = column >= 0 and self.readings_of(column) > 0
        has_words: Flag = held and self.is_text[column] > 0
        role = f"feature {name!r}" if column < 0 else self.roles[column]
        value = as_word(value)
        is_word: Flag = True
        code: float = NAN
        if self.restaging and held and has_words != (type(value) is tuple):
            pass  # the clock has gone back to a time when the feature was of another sort
        elif self.restaging and type(value) is tuple:
            code = value[0]
        elif isinstance(value, str) and (has_words or not held):
            varied: Flag = has_words and cython.cast(Moments, self.moments[column]).squares > 0.0
            if not varied and name not in self.vouched:
                refuse_number(value, role)
            code = category_code(str(value)) if value.strip() else NAN
        elif has_words and isinstance(value, TRUTHS):
            code = category_code(str(value))
        else:
            code, is_word = reading(value, role), False
            if has_words and code == code:
                raise NotANumberError(f"{role} has been text, and cannot be the number {value!r}")
        if learning and code != code and (self.knows(name) or len(self.skipped) < MOST_UNSEEN):
            self.blanks.append(name)
        if learning and column >= 0 and code == code and self.is_text[column] != is_word:
            self.rename(column)
            self.is_text[column] = is_word
            self.interprets_all = True
        return code

    @cython.cfunc
    def check_rows(self, rows: Any, categories: Any) -> None:
        """Refuse now what learning these dicts would refuse part of the way through."""
        words: dict[Any, list[str]] = {}  # up to two of each feature's
        numbers: dict[Any, Any] = {}
        spelled: dict[Any, str] = {}
        for row in rows:
            for name, given in row.items():
                value = as_word(given)
                if not isinstance(value, str):
                    if not (type(value) is float and fabs(value) < 1e300):
                        number: float = reading(value, f"feature {name!r}")
                        if number != number or (name in words and isinstance(value, TRUTHS)):
                            continue
                    numbers[name] = value
                elif SPELLS_A_NUMBER(value):
                    spelled[name] = value
                elif len(found := words.setdefault(name, [])) < 2 and value not in found:
                    found += [value] if value.strip() else []
        self.vouched = categories | {name for name in words if len(words[name]) > 1}
        first = {name: found[0] if found else "" for name, found in words.items()}
        for name, value in [*numbers.items(), *spelled.items(), *first.items()]:
            self.interpret(name, value, self.columns.get(name, -1), False)
        for name, value in (spelled | first).items():
            if name in numbers or name in self.bag.postings:
                reading(value, f"feature {name!r}")

    @cython.cfunc
    def is_plain(self, learning: Flag) -> Flag:
        """Whether all is numbers, and for learning, none has been missing."""
        j: Index
        for j in range(len(self.names)):
            if self.is_text[j] or (learning and self.readings_of(j) < self.count):
                return False
        return not self.bag.postings

    @cython.cfunc
    def unstage(self, x: float) -> Any:
        """A category is given as a tuple of its code."""
        values, label = ScannedRows.unstage(self, x)
        for name in values:
            if self.is_text[self.columns[name]]:
                values[name] = (values[name],)
        counts = self.counts if x < 0.0 else self.bag.rows.get(int(x), {})
        return [values | {name: as_reading(count) for name, count in counts.items()}, label]

    @cython.cfunc
    def take_names(self, other: LabelledSummary) -> None:
        theirs: MixedRows = cython.cast(MixedRows, other, typecheck=True)
        sorts, their_sorts = self.sorts(), theirs.sorts()
        for name, is_text in their_sorts.items():
            if sorts.get(name, is_text) != is_text:
                raise ValueError(f"cannot merge: feature {name!r} is text in only one")
        ScannedRows.take_names(self, other)
        self.skipped |= theirs.skipped

    @cython.cfunc
    def sorts(self) -> dict[Any, bool]:
        """Whether each remembered feature is text."""
        held = [j for j in range(len(self.names)) if self.readings_of(j)]
        counted = dict.fromkeys(self.bag.postings, False)
        return counted | {self.names[j]: self.is_text[j] > 0 for j in held}

    # Keeping rows.

    @cython.cfunc
    def keep(self, x: float) -> float:
        slot: float = ScannedRows.keep(self, x)
        self.bag.put(cython.cast(cython.Py_ssize_t, slot), self.counts)
        if self.blanks:
            self.skipped.update(self.blanks)
        step: float = self.row_is_like_text - self.likeness_to_text
        self.likeness_to_text += step / min(self.count + 1.0, 32.0)
        if self.likeness_to_text < 1e-9:
            self.likeness_to_text = 0.0
        self.until_review = max(self.until_review - 1, 0)
        return slot

    @cython.cfunc
    def release(self, handle: float) -> None:
        slot: Index = cython.cast(cython.Py_ssize_t, handle)
        if self.bag.rows:
            for word in self.bag.take_row(slot) or ():
                if self.skipped and word not in self.bag.postings:
                    self.skipped.discard(word)
        ScannedRows.release(self, handle)

    @cython.cfunc
    def reshape(self) -> None:
        if self.is_text.shape[0] <= len(self.names):
            self.is_text = widened(self.is_text, len(self.names) + 1)
        ScannedRows.reshape(self)

    @cython.cfunc
    def rename(self, column: Index) -> None:
        ScannedRows.rename(self, column)
        self.is_text[column] = False
        if len(self.skipped) >= MOST_UNSEEN:
            self.skipped = {name for name in self.skipped if self.knows(name)}

    @cython.cfunc
    def is_measured(self, column: Index) -> Flag:
        return not self.is_text[column]

    # Telling counts from measurements.

    @cython.cfunc
    def is_like_text(self) -> Flag:
        """Whether the staged row has parts of length 1, as from TF-IDF, or a growing vocabulary."""
        squares: float = 0.0
        steady: float = 0.0  # of features that every row has, which may be words or not
        value: float
        new: Flag = False
        present: Index = len(self.counts)
        j: Index
        for j in range(len(self.names)):
            value = self.row[j]
            held: Index = self.readings_of(j)
            if 0.0 < value < 1.0:
                squares += value * value
                steady += value * value * (held == self.count)
            present += value == value
            new |= value > 0.0 and held == 0
        for name, value in self.counts.items():
            squares += value * value if 0.0 < value < 1.0 else 0.0
            new |= name not in self.bag.postings
        known: Index = len(self.names) + len(self.bag.postings)
        return is_tally(squares) or is_tally(squares - steady) or (new and known >= 4 * present)

    @cython.cfunc
    def is_count(self, name: Any, values: list[float], rows: Index) -> Flag:
        return are_counts(values, rows, self.likeness_to_text > 0.5, name in self.skipped)

    @cython.cfunc
    def has_counts(self, name: Any, slots: list[Any], values: list[float]) -> Flag:
        """Whether a feature with these values in these slots is a count.

        Outside text, it must also be shaped like one in the classes that often lack it.
        """
        if not self.is_count(name, values, self.count):
            return False
        if len(values) < 8 or self.likeness_to_text > 0.5 or max(values) <= 1.0:
            return True
        groups = self.rows.array()[1, np.array(slots, int)].astype(int)
        shown = enumerate(np.bincount(groups).tolist())
        lacking = np.array([is_often_absent(n, self.group_counts[group]) for group, n in shown])
        return not are_levels(np.array(values)[lacking[groups]])

    @cython.cfunc
    def has_settings(self) -> Flag:
        return True

    @cython.cfunc
    def settle(self, superseded: Flag) -> None:
        if self.until_review == 0:
            self.until_review = 1 + self.count // 4
            self.review()
        ScannedRows.settle(self, superseded)

    @cython.cfunc
    def review(self) -> None:
        """Move each feature to the bag or to a column, as its remembered values suggest."""
        kept: list[int] = []
        j: Index
        for j in range(len(self.names)):
            if self.is_text[j] or not 0 < self.readings_of(j) < self.count:
                kept.append(j)
                continue
            table = self.rows.array()
            slots = np.flatnonzero((table[0] > 0) & ~np.isnan(table[j + 2])).tolist()
            values = table[j + 2, slots].tolist()
            if not self.has_counts(self.names[j], slots, values):
                kept.append(j)
                continue
            for slot, value in zip(slots, values, strict=True):
                self.bag.put(slot, {self.names[j]: as_count(value)})
        if len(kept) < len(self.names):
            self.keep_columns(kept)
        measured = []
        for word in self.bag.postings:
            slots, values = self.bag.pairs_of(word)
            zeros: Flag = as_reading(values[0]) == 0.0
            if not self.has_counts(word, slots, [0.0] * len(values) if zeros else values):
                measured.append(word)
        if measured := measured[: self.most_features - len(self.names)]:
            self.add_features(measured, None)

    @cython.cfunc
    def keep_columns(self, kept: list[int]) -> None:
        self.names, self.roles = [self.names[j] for j in kept], [self.roles[j] for j in kept]
        self.moments = [self.moments[j] for j in kept]
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.arrival = [name for name in self.arrival if name in self.columns]
        self.rows.table = np.asarray(self.rows.table)[[0, 1] + [j + 2 for j in kept]]
        self.profile = widened(np.asarray(self.profile)[:, kept], len(kept) + 1)
        self.is_text = widened(np.asarray(self.is_text)[kept], len(kept) + 1)
        vouched = self.vouched
        self._reset_caches()
        self.vouched = vouched
        self.hurry()

    @cython.cfunc
    def add_features(self, names: list[Any], in_hand: Any) -> None:
        """One that was taken for a count brings its values along."""
        ScannedRows.add_features(self, names, in_hand)
        moved = [name for name in names if name in self.bag.postings]
        for name in moved:
            column: Index = self.columns[name]
            moments: Moments = self.moments[column]
            slot: Index
            for place, count in self.bag.take_word(name).T.tolist():
                slot, value = int(place), as_reading(count)
                self.rows.table[column + 2, slot] = value
                moments.add(value, self.rows.table[0, slot])
        if moved:
            self.moved()
            self.hurry()


@cython.cfunc
@cython.inline
def is_tally(value: float) -> Flag:
    """Whether it is 1, 2, 3 and so on, but for rounding."""
    return value > 0.5 and fabs(value - floor(value + 0.5)) < 1e-9

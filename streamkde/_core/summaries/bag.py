"""The sparse part of remembered rows: counts, such as of words, that are 0 where absent."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython.cimports.cpython.bytearray import PyByteArray_AS_STRING, PyByteArray_Resize
from cython.cimports.libc.math import fabs, log, sqrt
from cython.cimports.libc.string import memset

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer
from streamkde._core.base.exported import State, floats, require
from streamkde._core.base.state import Stateful
from streamkde._core.base.vectors import widened

# The lines of `sizes`.
TOTAL = cython.declare(cython.const[cython.int], 0)
SQUARES = cython.declare(cython.const[cython.int], 1)
PER_LENGTH = cython.declare(cython.const[cython.int], 2)
LOG_LENGTH = cython.declare(cython.const[cython.int], 3)


@cython.cfunc
@cython.inline
def _pairs(posting: Any) -> Pointer:
    return cython.cast(cython.p_double, PyByteArray_AS_STRING(posting))


@cython.final
@cython.cclass
class Bag(Stateful):
    """Indexed by word, so that a query reads only the rows that share a word with it."""

    rows: dict[int, dict[Any, float]]  # by slot
    postings: dict[Any, bytearray]  # by word: a slot and a count, as doubles, for each of its rows
    sizes: Matrix  # of the row in each slot

    _transient = "postings sizes"

    def __init__(self) -> None:
        self.rows = {}
        self._reset_caches()

    def _reset_caches(self) -> None:
        rows, self.rows, self.postings, self.sizes = self.rows, {}, {}, np.zeros((4, 1))
        for slot, counts in rows.items():
            self.put(slot, counts)

    def export(self, slots: list[int]) -> State:
        rows = [self.rows.get(slot, {}) for slot in slots]
        places = {word: place for place, word in enumerate(self.postings)}
        return {
            "words": list(places),
            "lengths": np.array([len(row) for row in rows], float),
            "places": np.array([places[word] for row in rows for word in row], float),
            "counts": np.array([count for row in rows for count in row.values()], float),
        }

    def restore(self, state: State, slots: list[int]) -> None:
        words, lengths = state["words"], floats(state["lengths"], len(slots))
        places, counts = floats([state["places"], state["counts"]], 2, int(lengths.sum()))
        require(((counts != 0) & (abs(counts) < 1e100)).all(), "a word's count")
        require(min(places.min(initial=0), lengths.min(initial=0)) >= 0, "a word's place")
        pairs = zip([words[int(place)] for place in places.tolist()], counts.tolist(), strict=True)
        for slot, length in zip(slots, lengths.tolist(), strict=True):
            self.put(slot, dict([next(pairs) for _ in range(int(length))]))

    @cython.cfunc
    def put(self, slot: Index, counts: dict[Any, float]) -> None:
        """Give a row these words, which it does not have yet."""
        if not counts:
            return
        self.rows.setdefault(slot, {}).update(counts)
        count: float
        for word, count in counts.items():
            posting = self.postings.get(word)
            if posting is None:
                posting = self.postings[word] = bytearray()
            end: Index = len(posting) >> 3
            PyByteArray_Resize(posting, 8 * end + 16)
            pairs: Pointer = _pairs(posting)
            pairs[end], pairs[end + 1] = slot, count
        self.size_up(slot)

    @cython.cfunc
    def size_up(self, slot: Index) -> None:
        self.cover(slot + 1)
        total: float = 0.0
        squares: float = 0.0
        count: float
        for count in self.rows.get(slot, {}).values():
            total += fabs(count)
            squares += count * count
        self.sizes[TOTAL, slot], self.sizes[SQUARES, slot] = total, squares
        self.sizes[PER_LENGTH, slot] = 1.0 / sqrt(squares) if squares else 0.0
        self.sizes[LOG_LENGTH, slot] = 0.5 * log(squares) if squares else 0.0

    @cython.cfunc
    def cover(self, slots: Index) -> None:
        if slots > self.sizes.shape[1]:
            self.sizes = widened(self.sizes, 2 * slots)

    @cython.cfunc
    def take_row(self, slot: Index) -> Any:
        """Remove and return a row's counts, if it has any."""
        counts = self.rows.pop(slot, None)
        if counts is None:
            return None
        for word in counts:
            posting = self.postings[word]
            pairs: Pointer = _pairs(posting)
            end: Index = len(posting) >> 3
            place: Index = 0
            # It is nearly always the oldest, which a bytearray drops without moving the rest.
            while place < end and pairs[place] != slot:
                place += 2
            del posting[8 * place : 8 * place + 16]
            if not posting:
                del self.postings[word]
        self.size_up(slot)
        return counts

    @cython.cfunc
    def take_word(self, word: Any) -> Any:
        """Remove a word, and return a line of its slots and a line of its counts."""
        found = np.frombuffer(self.postings.pop(word)).reshape(-1, 2).T
        for slot in found[0].astype(int).tolist():
            del self.rows[slot][word]
            self.size_up(slot)
        return found

    @cython.cfunc
    def first_count(self, word: Any) -> float:
        return _pairs(self.postings[word])[1]

    @cython.cfunc
    def pairs_of(self, word: Any) -> tuple[list[Any], list[float]]:
        """Its slots and its counts."""
        posting = self.postings[word]
        pairs: Pointer = _pairs(posting)
        n: Index = len(posting) >> 4
        return [pairs[2 * i] for i in range(n)], [pairs[2 * i + 1] for i in range(n)]

    @cython.cfunc
    def distances(self, counts: dict[Any, float], alike: Flag, out: Pointer, n: Index) -> None:
        """The squared distance to the row in each of n slots, over the words that are known.

        A short row is near to everything, so `alike` first brings all rows to one length. Their
        own lengths then count by their ratio.
        """
        memset(out, 0, 8 * n)
        words: Index = 0
        own: float = 0.0
        count: float
        i: Index
        for word, count in counts.items():
            posting = self.postings.get(word)
            if posting is not None:
                words += 1
                own += count * count
                pairs: Pointer = _pairs(posting)
                for i in range(0, len(posting) >> 3, 2):
                    slot: Index = cython.cast(cython.Py_ssize_t, pairs[i])
                    if slot < n:
                        out[slot] += count * pairs[i + 1]
        self.cover(n)
        squares: Pointer = cython.address(self.sizes[SQUARES, 0])
        per_length: Pointer = cython.address(self.sizes[PER_LENGTH, 0])
        log_length: Pointer = cython.address(self.sizes[LOG_LENGTH, 0])
        if not alike:
            for i in range(n):
                out[i] = own + squares[i] - 2.0 * out[i]
        elif not words:
            for i in range(n):
                out[i] = 1.0 if squares[i] > 0.0 else 0.0
        else:
            twice: float = 2.0 / sqrt(own)
            own_log: float = 0.5 * log(own)
            length: float = words
            for i in range(n):
                apart: float = length * (2.0 - twice * out[i] * per_length[i])
                out[i] = apart + (log_length[i] - own_log) ** 2 if squares[i] > 0.0 else length
        # Equal rows must tie, whatever the rounding.
        noise: float = 1e-12 * (words if alike else own)
        for i in range(n):
            out[i] = out[i] if out[i] > noise else 0.0

    @cython.cfunc
    def add_by_class(self, word: Any, table: Matrix, out: Matrix, line: Index) -> Flag:
        """Add a word's weighted counts to a line with a place for each class, if it has any.

        The first two lines of `table` have each slot's weight and class.
        """
        posting = self.postings.get(word)
        if posting is None:
            return False
        pairs: Pointer = _pairs(posting)
        i: Index
        for i in range(0, len(posting) >> 3, 2):
            slot: Index = cython.cast(cython.Py_ssize_t, pairs[i])
            group: Index = cython.cast(cython.Py_ssize_t, table[1, slot])
            out[line, group] += table[0, slot] * fabs(pairs[i + 1])
        return True

    @cython.cfunc
    def total(self, slot: Index) -> float:
        return self.sizes[TOTAL, slot] if slot < self.sizes.shape[1] else 0.0

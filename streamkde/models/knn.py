"""The exact nearest-neighbour vote."""

from __future__ import annotations

import cython
from cython.cimports.libc.math import INFINITY, fabs, log, sqrt
from river import base

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer
from streamkde._core.base.inputs import whole
from streamkde._core.base.vectors import add_up, least
from streamkde._core.estimates.mixed import MixedRows
from streamkde._core.forgetting.policy import HalfLife, Window
from streamkde._core.learners.classifier import Classifier
from streamkde._core.learners.description import Traits
from streamkde._core.summaries.nearest import Nearest
from streamkde._core.summaries.scan import Scan

# Distances this close, in proportion, differ only by rounding.
TIE = cython.declare(cython.double, 1e-9)
# Votes that the known classes share out before the neighbours vote.
SPARE_VOTES = cython.declare(cython.double, 0.1)


@cython.final
@cython.cclass
class Votes(MixedRows):
    k: Index
    weighted: Flag
    nearest: Nearest

    _transient = "nearest"

    def __init__(self, k: Index, scaled: Flag, weighted: Flag) -> None:
        super().__init__(scaled)
        self.k, self.weighted = k, weighted
        self.schedule = self.schedule if scaled else None

    def _reset_caches(self) -> None:
        super()._reset_caches()
        self.nearest = Nearest()

    @cython.cfunc
    def default_prior(self, group: Index) -> float:
        """The vote has the class shares in it already."""
        return 1.0

    @cython.cfunc
    def weigh_block(self, block: Matrix, n: Index, guarded: Flag, out: Matrix) -> Flag:
        """So many queries pay for a tree, even over few rows, and whole ones share their aim."""
        if self.tree is None and min(n, self.count) >= 400:
            self.full_scans += n
        if not self.is_plain(False):
            return False
        i: Index
        for i in range(len(self.names)):
            self.row[i] = block[i, n - 1]
            if not fabs(add_up(cython.address(block[i, 0]), n)) < INFINITY:
                return False
        scan: Scan = self.aim()
        if scan.tree is None:
            return False
        self.answered = 0
        group: Index
        for i in range(n):
            scan.move_to(block, i)
            self.vote(scan)
            for group in range(len(self.labels)):
                out[group, i] = self.evidence[group]
        return True

    @cython.cfunc
    def weigh(self, guarded: Flag) -> None:
        scan: Scan = self.aim()
        self.add_other_costs(scan)
        self.vote(scan)

    @cython.cfunc
    def vote(self, scan: Scan) -> None:
        needed: float = min(self.k * self.neighbour(), self.total)
        voters: Index = cython.cast(cython.Py_ssize_t, self.count * needed / self.total + 0.99)
        search: Nearest = self.nearest
        search.find(scan, needed, self.k if scan.tree is None else voters)
        edge: float = min(scan.cost_holding(needed * (1.0 - TIE), -1), 1e300)
        costs: Pointer = scan.costs()
        weights: Pointer = scan.line(0)
        classes: Pointer = scan.line(1)
        groups: Index = len(self.labels)
        inside: float = 0.0
        tied: float = 0.0
        i: Index
        for i in range(groups):
            self.evidence[i] = self.terms[i] = 0.0
        nearest: float = least(costs, scan.found) if self.weighted else 0.0
        for i in range(scan.found):
            if costs[i] <= edge * (1.0 + TIE):
                group: Index = cython.cast(cython.Py_ssize_t, classes[i])
                vote: float = weights[i]
                if self.weighted and costs[i] > nearest:
                    vote *= sqrt(nearest / costs[i])
                if costs[i] < edge * (1.0 - TIE):
                    self.evidence[group] += vote
                    inside += weights[i]
                else:
                    self.terms[group] += vote
                    tied += weights[i]
        # The rows at the k-th distance share the votes that are left.
        share: float = max(needed - inside, 0.0) / tied if tied > 0.0 else 0.0
        votes: float = 1e-300
        for i in range(groups):
            self.evidence[i] += share * self.terms[i]
            votes += self.evidence[i]
        spare: float = SPARE_VOTES * min(self.neighbour() / needed, 1.0) / groups
        for i in range(groups):
            self.evidence[i] = log(self.evidence[i] / votes + spare)

    @cython.cfunc
    def add_other_costs(self, scan: Scan) -> None:
        """Counts and categories are as far apart as they would be in columns of their own."""
        n: Index = self.rows.size
        if self.bag.postings:
            self.bag.distances(self.counts, self.scaled, scan.offsets(), n)
        i: Index
        j: Index
        for j in range(len(self.names) if self.interprets_all else 0):
            code: float = self.row[j]
            if self.is_text[j] and code == code:
                costs: Pointer = scan.offsets()
                codes: Pointer = self.rows.line(j + 2)
                for i in range(n):
                    costs[i] += (0.0 if codes[i] == code else 2.0) if codes[i] == codes[i] else 1.0


@cython.annotation_typing(False)
class KNNClassifier(Classifier, base.Classifier):  # type: ignore[misc]
    """The share of each class among the k nearest rows. `k=1` is the nearest-neighbour rule.

    Rows tied at the k-th distance share the last votes, and a tenth of a vote is spread over the
    known classes, so that none has probability 0. Text is a category, and a count that a row lacks,
    such as of a word, is 0.

    Parameters
    ----------
    k
        The number of neighbours.
    window
        Remember only the last so many rows, or a span such as "24h". None keeps all.
    scale
        Measure distance in each feature's spreads; otherwise it is plain Euclidean distance.
    half_life
        Halve a row's weight after so many more, or after a span.
    weighted
        Weigh each vote by one over its distance. Rows at distance 0 then vote alone.

    Examples
    --------
    >>> import streamkde as sk
    >>> model = sk.KNNClassifier(k=3)
    >>> for kg, animal in [(3, "cat"), (4, "cat"), (9, "dog"), (20, "dog"), (30, "dog")]:
    ...     model.learn_one({"kg": kg}, animal)
    >>> {animal: round(p, 2) for animal, p in model.predict_proba_one({"kg": 5}).items()}
    {'cat': 0.66, 'dog': 0.34}
    """

    _traits = Traits("classifier", "row", categories=True)

    def __init__(
        self,
        k: int = 5,
        window: Window = 1000,
        scale: bool = True,
        *,
        half_life: HalfLife = None,
        weighted: bool = False,
    ) -> None:
        self._rows = Votes(whole(k, "k"), scale, weighted)
        self._remember(window, half_life)
        self._reset_caches()
        self.k = k
        self.window = window
        self.scale = scale
        self.half_life = half_life
        self.weighted = weighted

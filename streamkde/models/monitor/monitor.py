"""The monitor, as its users see it."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, Self

import cython
import narwhals as nw
import numpy as np
from cython.cimports.cpython.exc import PyErr_CheckSignals
from cython.cimports.libc.math import NAN, fabs
from river import base
from river.utils import dataframe

from streamkde._core.base.c_types import Flag, Index, Matrix, Pointer, Vector
from streamkde._core.base.cycles import wall_seconds, wall_seconds_array, zone_named
from streamkde._core.base.exported import State, export_fields, require, restore_amounts
from streamkde._core.base.frames import raw_columns
from streamkde._core.base.hints import Features, Reading, Readings, Table, Time, Times
from streamkde._core.base.inputs import as_array, reading_array
from streamkde._core.base.times import seconds, seconds_array, span_seconds
from streamkde._core.forgetting.policy import Forgetting, HalfLife, Window
from streamkde._core.learners.description import Traits, is_a, offers
from streamkde.models.anomaly.rate import checked_rate
from streamkde.models.monitor.column import Column
from streamkde.models.monitor.pages import status_of
from streamkde.models.monitor.pulse import Pulse
from streamkde.models.monitor.relations import Relations
from streamkde.models.monitor.rules import ColumnRule, is_ignored
from streamkde.models.monitor.sensor import Sensor
from streamkde.models.monitor.wording import Event, event_at

# A value is forgotten when so many half-lives have left it under 1% of its weight.
HALF_LIVES = 7
DRAWS = 2000
NORMAL = NormalDist()
DEFAULT_TAIL = NORMAL.inv_cdf(0.005)
COUNTS = {
    "readings": "_n",
    "learned": "_learned",
    "rare_rows": "_rare_rows",
    "frozen": "_frozen",
    "silent": "_silent",
}


@cython.cclass
class MonitorBase(Sensor):
    """The compiled half of `Monitor`, which also has a Python base in river."""

    _zone: Any

    def update(self, x: Reading | Features, t: Time = None) -> list[Event]:
        """Judge a reading (a number or a dict of columns), learn it, and return its events."""
        now: float = NAN if t is None else seconds(t)
        self._read(x, True)
        return self._take(now, self._wall(t, now), NAN, [])

    def _update_on_arrival(self, x: Any, arrival: float, listened: float) -> list[Event]:
        """For a reading with no stamp. Gaps go by the time that the feed was listened to."""
        self._read(x, True)
        return self._take(arrival, self._wall(arrival, arrival), listened, [])

    def _update_run(
        self,
        names: list[Any],
        table: Matrix,
        times: Vector,
        listened: float,
        start: Index,
        stop: Index,
    ) -> list[Any]:
        """`update` for some rows of a table with a line for each name, at no cost to set up.

        It gives `(row, events)`, or `(row, error)` for one that was refused. `listened` is NaN
        unless the times are only those of arrival.
        """
        outcomes: list[Any] = []
        events: list[Event] = []
        places: list[Any] = [self._places.get(name) for name in names]
        width: Index = table.shape[0]
        size: Index = table.shape[1]
        if width != len(names):
            raise ValueError("the table needs a line for each name")
        i: Index
        for i in range(start, stop):
            try:
                if not (width and self._read_known(places, cython.address(table[0, i]), size)):
                    self._read_row(names, places, table, i, True)
                now: float = times[i]
                wall: float = now if self._zone is None else wall_seconds(now, self._zone)
                if self._take(now, wall, listened, events):
                    outcomes.append((i, events))
                    events = []
            except ValueError as error:
                outcomes.append((i, error))
        return outcomes

    @cython.cfunc
    @cython.inline
    def _read_known(self, places: list[Any], row: Pointer, stride: Index) -> Flag:
        """`_read` from a table, unless the row has a new column or a reading to check."""
        j: Index
        for j in range(self._row.shape[0]):
            self._row[j] = NAN
        for j in range(len(places)):
            x: float = row[j * stride]
            if x != x:
                continue
            if places[j] is None or fabs(x) >= 1e300:
                return False
            place: Index = places[j]
            if place >= 0:
                self._row[place] = x
        return True

    @cython.cfunc
    def _read_row(
        self, names: list[Any], places: list[Any], table: Matrix, i: Index, learning: Flag
    ) -> None:
        """`_read` from a table with a line for each name. `places` is kept up to date."""
        self._read(dict(zip(names, np.asarray(table)[:, i].tolist(), strict=True)), learning)
        places[:] = map(self._places.get, names)

    @cython.cfunc
    def _wall(self, t: Any, now: float) -> float:
        if now != now or (self._zone is None and (type(t) is float or type(t) is int)):
            return now
        return wall_seconds(t, self._zone)

    def learn_one(self, x: Reading | Features, t: Time = None) -> None:
        """`update`, without the events."""
        self.update(x, t)

    def score_one(self, x: Reading | Features, t: Time = None) -> float:
        """How far the reading lies from all that is known, in margins: above 1, it is flagged."""
        now: float = NAN if t is None else seconds(t)
        self._read(x, False)
        return self._judge(now, self._wall(t, now))

    def update_many(self, X: Readings | Table, t: Times = None) -> list[Event]:
        """`update` for each row of a frame, or each number of an array. It returns their events."""
        return self._each(X, t, True)[0]

    def learn_many(self, X: Readings | Table, t: Times = None) -> None:
        """`update_many`, without the events."""
        self._each(X, t, True)

    def score_many(self, X: Any, t: Times = None) -> Any:
        """`score_one` for each row, as if it came next. A frame gives a series of its kind."""
        scores = self._each(X, t, False)[1]
        if not isinstance(nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame):
            return scores
        return dataframe.to_native_series(scores, name=None, like=dataframe.into_frame(X))

    def _each(self, X: Any, t: Any, learning: Flag) -> tuple[list[Event], Any]:
        names, readings = self._table_of(X)
        table: Matrix = readings
        width: Index = table.shape[0]
        size: Index = table.shape[1]
        times: Vector = np.full(size, NAN) if t is None else np.array(seconds_array(t, size))
        walls: Vector = times if t is None else np.array(wall_seconds_array(t, size, self._zone))
        scores: Vector = np.zeros(0 if learning else size)
        events: list[Event] = []
        places: list[Any] = [self._places.get(name) for name in names]
        i: Index
        for i in range(size):
            if not (width and self._read_known(places, cython.address(table[0, i]), size)):
                self._read_row(names, places, table, i, learning)
            if learning:
                self._take(times[i], walls[i], NAN, events)
            else:
                scores[i] = self._judge(times[i], walls[i])
            if i % 16 == 0:
                PyErr_CheckSignals()
        return events, np.asarray(scores)

    def _table_of(self, X: Any) -> tuple[list[Any], Any]:
        """The names of the columns that are not ignored, and a line of readings for each."""
        bare = not isinstance(X, Mapping) and np.ndim(X) == 1
        if bare and not (len(X) and isinstance(as_array(X)[0], Mapping)):
            X = {"value": X}
        columns, size = raw_columns(X, None, True)
        names = [name for name in columns if not is_ignored(self._rules, name)]
        table = np.zeros((len(names), size))
        for j, name in enumerate(names):
            table[j] = reading_array(columns[name], f"column {name!r}")[0]
        table[~np.isfinite(table)] = NAN
        return names, table

    def flush(self) -> list[Event]:
        """At the end of a log: the events of a gap that later stamps have not yet confirmed."""
        waiting, self._pulse.unconfirmed = self._pulse.unconfirmed, 0
        return self._gap() if waiting else []

    def advance(self, t: Time) -> list[Event]:
        """Let time pass to `t` with no reading. It returns `silent` once the sensor is overdue."""
        now: float = seconds(t)
        if now != now:
            raise ValueError(f"advance needs a time, not {t!r}")
        return self._wait(now - self._pulse.latest)

    def _wait(self, waited: float, overdue: bool = False) -> list[Event]:
        """The same, for so many seconds after the last reading."""
        if self._silent or not (overdue or waited > self._pulse.limit()):
            return []
        self._silent = True
        now = self._pulse.latest + waited if self._pulse.stamped else NAN
        return [*self.flush(), event_at("silent", now, seconds=round(waited, 3))]

    def freeze(self) -> None:
        """Make what has been learned the baseline: alarms then last until the readings return."""
        self._frozen, self._alarm = True, None
        for column in self._columns:
            column.freeze(self._learned)

    def _start_anew(self) -> None:
        """What comes next does not follow on from what was learned."""
        self._n, self._silent = 0, False
        self._pulse.latest, self._pulse.unconfirmed = NAN, 0
        for column in self._columns:
            column.start_anew()

    def _learn_density(self, density: Any, feature: Any) -> None:
        """Values and their relations, from draws: a density knows nothing of their order."""
        if not offers(density, "pdf"):
            raise ValueError(f"a baseline must be a density such as a KDE, not {density!r:.60}")
        if not density.n_samples:
            return
        copy = density.clone({"seed": 0})
        copy._restore({key: part for key, part in density._export().items() if key != "random"})
        draws = copy.sample(DRAWS)
        rows = draws if is_a(density, takes="row") else [{feature: x} for x in draws]
        rows = [{k: x for k, x in row.items() if not isinstance(x, str)} for row in rows]
        spreads: Any = getattr(density, "var", None)
        means: Any = getattr(density, "mean", None)
        if not isinstance(spreads, dict):
            spreads, means = {feature: spreads}, {feature: means}
        # A constant is drawn with a trace of noise, which would pass for its range.
        constants = {name: means[name] for name in spreads if spreads[name] == 0}
        rows = [row | constants for row in rows]
        for row in rows if is_a(density, takes="row") else ():
            self._read(row, True)
            if self._relations is not None:
                self._relations.learn(self._row)
        column: Column
        j: Index
        for row in rows:
            self._read(row, True)
            for j, column in enumerate(self._columns):
                relations: Relations | None = self._relations
                residual = NAN if relations is None else relations.residual(j, self._row)
                column.judge.learn_unordered(self._row[j], residual, self._learned)

    def status(self) -> dict[Any, dict[str, Any]]:
        """For each column: its latest `value` and `score`, its `usual` range and its `readings`;
        and whether it is in `alarm`, `silent`, still `learning` or a `counter`.

        The usual range runs from the 1st to the 99th percentile: for a counter, of its moves.
        """
        return dict(zip(self._names, map(status_of, self._columns), strict=True))

    def _remembered(self, name: Any) -> Any:
        """A column's remembered values, and how many readings each stands for."""
        column: Column = self._columns[self._places[name]]
        return column.judge.value.seen.table().T[:2].copy()

    @property
    def n_seen(self) -> int:
        """How many readings it has taken."""
        return self._n

    @property
    def columns(self) -> list[Any]:
        """The names of those that it watches."""
        return list(self._names)

    @property
    def in_alarm(self) -> bool:
        """Whether an alarm is open."""
        return self._alarm is not None

    @property
    def is_silent(self) -> bool:
        """Whether `silent` has been raised, and no reading has come since."""
        return self._silent

    @property
    def last_time(self) -> float | None:
        """The last stamp, in epoch seconds."""
        known = self._pulse.stamped and self._pulse.latest == self._pulse.latest
        return self._pulse.latest if known else None

    def _export(self) -> State:
        return export_fields(self, COUNTS) | {
            "names": list(self._names),
            "columns": [column.export() for column in self._columns],
            "relations": None if self._relations is None else self._relations.export(),
            "pulse": self._pulse.export(),
            "alarm": self._alarm and dict(self._alarm),
            "density": None if self._detector is None else self._detector._export(),
        }

    def _restore(self, state: State) -> None:
        restore_amounts(self, COUNTS, state)
        for name, saved in zip(state["names"], state["columns"], strict=True):
            require(name not in self._places, "the names of the columns")
            if not is_ignored(self._rules, name):
                self._add_column(name)
                self._columns[len(self._columns) - 1].restore(saved)
        if self._relations is not None and self._names == state["names"]:
            self._relations.restore(state["relations"])
        self._pulse.restore(state["pulse"])
        self._alarm = dict(state["alarm"]) if state["alarm"] else None
        if self._detector is not None and state["density"]:
            self._detector._restore(state["density"])

    def _particulars(self) -> dict[str, Any]:
        return {}


@cython.annotation_typing(False)
class Monitor(MonitorBase, base.AnomalyDetector):
    """Raises alarms on one sensor, whose readings come in order.

    Each reading is judged against a long memory of a few views: its value, its recent level and
    roughness, what is usual at that time of the day and week, and how the columns go together.

    Parameters
    ----------
    density
        A further view: three rows in five that this density finds rare are flagged.
    false_alarm_rate
        From 1e-4 to 0.5. Lower widens every margin, and higher narrows it. For `density`, it is
        the share of ordinary rows that count as rare.
    rules
        Settings by column, such as `{"temp*": {"max": 90}, "battery": {"ignore": True}}`, or a
        list of such pairs. Later ones win.
    timezone
        The zone whose clock the daily cycle follows, such as "Europe/Berlin". By default that of
        the stamps, or UTC.
    silence
        The longest gap that is not `silent`, such as "10min". By default five of its longest gaps.
    window
        Forget a value that has not come for so many readings, or for a span.
    half_life
        The same, after seven of these.

    Examples
    --------
    >>> import numpy as np
    >>> import streamkde as sk
    >>> monitor = sk.Monitor()
    >>> monitor.update_many(np.random.default_rng(0).normal(80, 1, 500))
    []
    >>> for event in monitor.update(95.0):
    ...     print(event["event"], event["explanation"])
    alarm_start value is 95, usually 77.1 to 82.3
    """

    _traits = Traits("monitor", "row")

    def __init__(
        self,
        density: Any = None,
        false_alarm_rate: float = 0.01,
        *,
        rules: Any = None,
        timezone: str | None = None,
        silence: Any = None,
        window: Window = None,
        half_life: HalfLife = None,
    ) -> None:
        rate = checked_rate(false_alarm_rate)
        self._sensitivity = DEFAULT_TAIL / NORMAL.inv_cdf(rate / 2)
        self._rules = _checked(rules) if rules else []
        self._zone = zone_named(timezone)
        self._pulse = Pulse(0.0 if silence is None else span_seconds(silence, "silence"))
        policy = Forgetting.of(window, half_life)
        self._window_rows = _sooner(policy.window_rows, policy.half_life_rows)
        self._window_seconds = _sooner(policy.window_seconds, policy.half_life_seconds)
        self._detector = None if density is None else _detector_of(density, rate)
        self._names, self._places, self._columns = [], {}, []
        self._reset_caches()
        self.density = density
        self.false_alarm_rate = false_alarm_rate
        self.rules = rules
        self.timezone = timezone
        self.silence = silence
        self.window = window
        self.half_life = half_life

    @classmethod
    def from_fitted(cls, fitted: Any, **settings: Any) -> Self:
        """A monitor whose baseline is a fitted density, or a dict of one for each column.

        A density holds values and their relations. The views of their order are learned live.
        """
        monitor = cls(**settings)
        for name, density in (fitted if isinstance(fitted, dict) else {"value": fitted}).items():
            monitor._learn_density(density, name)
        monitor.freeze()
        return monitor


def _detector_of(density: Any, rate: float) -> Any:
    # The densities bring in SciPy, which a monitor without one need not wait for.
    from streamkde.models.anomaly.detector import AnomalyDetector

    return AnomalyDetector(density, rate)


def _sooner(window: float, half_life: float) -> float:
    return min(filter(None, [window, HALF_LIVES * half_life]), default=0.0)


def _checked(rules: Any) -> list[Any]:
    try:
        pairs = rules.items() if isinstance(rules, Mapping) else rules
        found = [(str(pattern), dict(settings)) for pattern, settings in pairs]
    except (TypeError, ValueError):
        raise TypeError('rules must be settings by column, as in {"temp": {"max": 90}}') from None
    for _, settings in found:
        ColumnRule(settings)
    return found

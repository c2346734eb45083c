"""Events about columns, with what was seen and what is usual."""

from __future__ import annotations

import math
from typing import Any

import cython

from streamkde._core.base.c_types import Index
from streamkde.models.monitor.column import Column
from streamkde.models.monitor.judge import VIEWS, Judge
from streamkde.models.monitor.relations import Relations
from streamkde.models.monitor.trend import Trend
from streamkde.models.monitor.view import View
from streamkde.models.monitor.wording import Event, explain, explain_drift

_AT_ONCE = ("value", "jump", "relation", "limit")
_MOST_EXPLAINED = 3


@cython.ccall
def severity(judge: Judge) -> float:
    return float(f"{min(judge.score, 1e6):.3g}")


def subject(name: Any, judge: Judge) -> str:
    return f"the change in {name}" if judge.as_rate else str(name)


def page_fields(names: list[Any], judges: list[Any], news: list[int], relations: Any) -> Event:
    """The fields of `alarm_start` and `alarm_worse`, for the columns that have news."""
    news = [j for _, j in sorted([(-severity(judges[j]), j) for j in news])]
    faults = {names[j]: _fault(names, judges, j, relations) for j in news}
    sentences = [fault.pop("explanation") for fault in faults.values()]
    first: Judge = judges[news[0]]
    view: View = first.flagging_view()
    return {
        "column": names[news[0]],
        "view": VIEWS[first.cause],
        "severity": severity(first),
        "explanation": "; ".join(sentences[:_MOST_EXPLAINED]),
        "cause": "spike" if VIEWS[first.cause] in _AT_ONCE else "repeated",
        "p_value": (1.0 + view.alarms) / (1.0 + max(view.seen.total, view.alarms)),
        "faults": faults,
    }


def _fault(names: list[Any], judges: list[Any], j: Index, relations: Relations | None) -> Event:
    judge: Judge = judges[j]
    view, partner = VIEWS[judge.cause], None
    seen, (low, high) = judge.evidence()
    if view == "relation" and relations is not None:
        error: float = relations.errors[j]
        expected = judge.signal - seen * error
        seen, low, high = judge.signal, expected + low * error, expected + high * error
        other = relations.partner(j)
        partner = subject(names[other], judges[other])
    name = str(names[j]) if view == "limit" else subject(names[j], judge)
    of_the_reading = view == "limit" or not (judge.as_rate or view in ("roughness", "jump"))
    outside = math.isfinite(high - low) and not low <= judge.reading <= high
    return {
        "value": judge.reading,
        "usual": (low, high) if of_the_reading and outside else None,
        "view": view,
        "explanation": explain(view, name, seen, (low, high), partner),
    }


def drift_fields(name: Any, column: Column, kind: str) -> Event:
    trend: Trend = column.trends.level if kind == "level" else column.trends.spread
    if kind == "stuck":
        readings = f"{column.judge.steps.still + 1:,} readings"
        explanation = f"{name} is stuck: it has read {column.latest:.6g} for {readings}"
        return {"column": name, "kind": kind, "explanation": explanation}
    explanation = explain_drift(kind, subject(name, column.judge), trend.before, trend.after)
    return {"column": name, "kind": kind, "explanation": explanation}


def blank_fields(name: Any, rows: int, pace: float, over: bool) -> Event:
    explanation = f"{name} {'was' if over else 'has been'} blank for {rows:,} rows"
    return {"column": name, "seconds": round(rows * pace, 3), "explanation": explanation}


def end_fields(alarm: dict[str, Any]) -> Event:
    state = "has settled, and that is now normal" if alarm["accepted"] else "is back to normal"
    worst = "" if alarm["worst"] is None else f"; at its worst it read {alarm['worst']:.6g}"
    return {
        "outcome": "accepted" if alarm["accepted"] else "recovered",
        "explanation": f"{alarm['column'] or 'the sensor'} {state}{worst}",
        "readings": alarm["last"] - alarm["first"] + 1,
        **{
            key: alarm[key] for key in ("started", "flagged", "column", "view", "worst", "severity")
        },
    }


def status_of(column: Column) -> dict[str, Any]:
    view: View = column.judge.value
    known = view.seen.size() > 0
    return {
        "value": column.latest if column.latest == column.latest else None,
        "usual": (view.seen.quantile(0.01), view.seen.quantile(0.99)) if known else None,
        "score": column.latest_score,
        "alarm": column.alarm.age > 0,
        "silent": column.silent,
        "learning": not view.is_warm(),
        "readings": column.readings,
        "counter": column.judge.as_rate,
    }

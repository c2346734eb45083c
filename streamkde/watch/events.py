"""Events, as JSON Lines and in words."""

import json
import time
from datetime import UTC, datetime
from typing import Any

Event = dict[str, Any]


def event(
    kind: str, sensor: str | None = None, at: float | None = None, /, **details: Any
) -> Event:
    """An event at a reading's time, or else now."""
    return {"event": kind, "time": stamp(at), "sensor": sensor, **details}


def stamp(seconds: float | None) -> str | float:
    """ISO 8601 in UTC. A number beyond the calendar is left as it is."""
    seconds = time.time() if seconds is None else seconds
    try:
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
    except (OSError, OverflowError, ValueError):
        return seconds


def as_lines(events: list[Event]) -> str:
    return "".join(json.dumps(event, allow_nan=False) + "\n" for event in events)


def in_words(event: Event) -> str:
    match event["event"]:
        case "alarm_start":
            detail = "; ".join(_fault(name, **fault) for name, fault in event["faults"].items())
        case "alarm_end":
            detail = f"{event['flagged']:,} of {event['readings']:,} readings were flagged"
        case "drift":
            detail = f"{event['column']}: {event['explanation']}"
        case "silent" | "resumed":
            detail = f"no reading for {event['seconds']:,.0f} s"
        case "malformed":
            detail = f"{event['count']:,} more, such as {event['examples'][0]}"
        case _:
            detail = ""
    parts = (event["time"], event["event"].replace("_", " "), event["sensor"], detail)
    return "  ".join(str(part) for part in parts if part)


def _fault(name: str, value: float, usual: tuple[float, float] | None) -> str:
    return f"{name} is {value:.6g}" + (
        f", usually {usual[0]:.5g} to {usual[1]:.5g}" if usual else ""
    )

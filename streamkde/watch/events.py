"""Events, as JSON Lines and in words."""

import json
import math
import time
from typing import Any

from streamkde.models.monitor.wording import Event as Event
from streamkde.models.monitor.wording import stamp

EVENT_START = '{"event": '
_ENCODER = json.JSONEncoder(allow_nan=False, check_circular=False)


def event(kind: str, /, **details: Any) -> Event:
    """An event of the feed as a whole, now."""
    return {"event": kind, "time": stamp(time.time()), "sensor": None, **details}


def of_sensor(key: str | None, events: list[Event], present: float) -> list[Event]:
    """A monitor's events, with its name.

    One that has no time is of the feed's `present`, or of now if the feed has no stamps.
    """
    now = time.time() if math.isnan(present) else float(present)
    return [
        {"event": None, "time": None, "sensor": key} | one | {"time": one["time"] or stamp(now)}
        for one in events
    ]


def as_lines(events: list[Event]) -> str:
    """Encoded as one list, which is faster. No text can pass for a joint, whose quotes are bare."""
    joined = _ENCODER.encode(events)[1:-1].replace(f", {EVENT_START}", f"\n{EVENT_START}")
    return joined and joined + "\n"


def in_words(event: Event) -> str:
    match event["event"]:
        case _ if "explanation" in event:
            detail = event["explanation"]
        case "silent" | "resumed":
            detail = f"no reading for {event['seconds']:,.0f} s"
        case "malformed":
            detail = f"{event['count']:,} more, such as {event['examples'][0]}"
        case _:
            detail = ""
    parts = (event["time"], event["event"].replace("_", " "), event["sensor"], detail)
    return "  ".join(str(part) for part in parts if part)

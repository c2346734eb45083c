"""Where a time falls in the day or the week, by the clock on the wall."""

from __future__ import annotations

import datetime as dt
import re
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import cython
import numpy as np

from streamkde._core.base.inputs import as_array, is_null
from streamkde._core.base.times import seconds, seconds_array

DAYS = ("thu", "fri", "sat", "sun", "mon", "tue", "wed")  # from 1 January 1970
QUARTER_HOUR = 900


def zone_named(name: Any) -> dt.tzinfo | None:
    if name is None:
        return None
    try:
        if re.fullmatch(r"[+-]\d\d:\d\d", name):
            return dt.datetime.strptime(name, "%z").tzinfo
        return ZoneInfo(name)
    except (OSError, TypeError, ValueError, ZoneInfoNotFoundError):
        raise ValueError(f'timezone must be a name such as "Europe/Berlin", not {name!r}') from None


def utc_offset(t: float, zone: dt.tzinfo) -> float:
    try:
        return (dt.datetime.fromtimestamp(t, zone).utcoffset() or dt.timedelta()).total_seconds()
    except (OSError, OverflowError, ValueError):
        return 0.0


@cython.ccall
def wall_seconds(stamp: Any, zone: Any) -> float:
    """Seconds from 1970 to what the clock shows: in `zone` if given, or else in the stamp's own.

    A stamp with no zone already shows local time. A number is epoch seconds.
    """
    t: float = seconds(stamp)
    if type(stamp) is float or type(stamp) is int:
        return t if zone is None else t + utc_offset(t, zone)
    offset = stamp.utcoffset() if isinstance(stamp, dt.datetime) and not is_null(stamp) else None
    if zone is not None and (offset is not None or not isinstance(stamp, dt.date | np.datetime64)):
        return t + utc_offset(t, zone)
    return t + offset.total_seconds() if offset else t


def wall_seconds_array(stamps: Any, n: int, zone: dt.tzinfo | None) -> Any:
    dtype = getattr(stamps, "dtype", None)
    own = getattr(dtype, "tz", None) or zone_named(getattr(dtype, "time_zone", None))
    if own is None and (array := as_array(stamps)).dtype.kind not in "fiu":
        if array.dtype.kind == "M":
            return seconds_array(array, n)
        return seconds_array(
            np.reshape([wall_seconds(t, zone) for t in array.flat], array.shape), n
        )
    times = seconds_array(stamps, n)
    if (zone := zone or own) is None:
        return times
    # Clocks change on the quarter of an hour.
    quarters, places = np.unique(times // QUARTER_HOUR, return_inverse=True)
    return times + np.array([utc_offset(q * QUARTER_HOUR, zone) for q in quarters.tolist()])[places]


def typed_seconds(text: str, period: float, zone: dt.tzinfo | None) -> float:
    """For "03:00", "Mon 03:00" or an ISO 8601 stamp."""
    found = re.fullmatch(
        r"(?:([a-z]{3})[a-z]*,? +)?(\d\d?):([0-5]\d)(?::([0-5]\d))?", text.strip().lower()
    )
    if found is None or (found[1] and found[1] not in DAYS) or int(found[2]) > 24:
        try:
            return wall_seconds(dt.datetime.fromisoformat(text.strip()), zone)
        except ValueError:
            raise ValueError(f'{text!r:.60} is no time such as "03:00" or "Mon 03:00"') from None
    if not found[1] and period > 86_400:
        raise ValueError(f'the cycle is longer than a day, so name one, as in "Mon {text}"')
    day = DAYS.index(found[1] or "thu")
    hour, minute, second = [int(part or 0) for part in found.groups()[1:]]
    return 86_400.0 * day + 3600 * hour + 60 * minute + second

"""The false-alarm rate, which the detector and the monitor both take."""

from typing import Any

from streamkde._core.base.inputs import number


def checked_rate(false_alarm_rate: Any) -> float:
    rate = number(false_alarm_rate, "false_alarm_rate")
    if not 1e-4 <= rate <= 0.5:
        raise ValueError(f"false_alarm_rate must be from 1e-4 to 0.5, not {false_alarm_rate!r}")
    return rate

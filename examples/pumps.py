"""Three simulated pumps, for docs/tutorial.md.

python examples/pumps.py export        writes three weeks of logs to exports/
python examples/pumps.py live [PAUSE]  prints the next day's readings, PAUSE seconds apart
"""

import datetime as dt
import json
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

START = dt.datetime(2024, 4, 1)
STEP = dt.timedelta(minutes=10)
STEPS_A_DAY = 144


def readings(first_day: int, days: int) -> Iterator[tuple[dt.datetime, str, float, float]]:
    """The time, pump, pressure and temperature. The pumps work harder from 6:00 to 18:00."""
    rng = random.Random(first_day)
    for step in range(first_day * STEPS_A_DAY, (first_day + days) * STEPS_A_DAY):
        stamp, day = START + step * STEP, step / STEPS_A_DAY
        for pump in "north", "south", "west":
            bar = rng.gauss(5.0 if 6 <= stamp.hour < 18 else 4.0, 0.1)
            celsius = rng.gauss(60, 1)
            if pump == "north" and 16.5 <= day < 16.625:  # a leak
                bar -= 3
            if pump == "west" and 19 <= day < 21:  # a frozen thermometer
                celsius = 60.4
            if pump == "south" and 21.5 <= day < 21.55:  # a hot bearing
                celsius += 15
            yield stamp, pump, round(bar, 2), round(celsius, 1)


def export(folder: Path) -> None:
    """One file a week, as a German logger would write it, with one failed reading."""
    folder.mkdir(exist_ok=True)
    for week in range(3):
        lines = ["Pump station 7", "date;time;pump;bar;celsius"]
        for row, (stamp, pump, bar, celsius) in enumerate(readings(7 * week, 7)):
            numbers = f"{'ERR' if (week, row) == (1, 500) else bar};{celsius}".replace(".", ",")
            lines.append(f"{stamp:%d.%m.%Y;%H:%M};{pump};{numbers}")
        (folder / f"week-{week + 1}.csv").write_text("\n".join(lines) + "\n")


def live(pause: float) -> None:
    for stamp, pump, bar, celsius in readings(21, 1):
        message = {"time": stamp.isoformat(), "pump": pump, "bar": bar, "celsius": celsius}
        print(json.dumps(message), flush=True)
        time.sleep(pause)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export"]:
            export(Path("exports"))
        case ["live"]:
            live(0)
        case ["live", pause]:
            live(float(pause))
        case _:
            sys.exit(__doc__)

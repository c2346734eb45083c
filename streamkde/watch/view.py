"""The live view: each sensor's density in a table, with events scrolling above it."""

import heapq
from itertools import islice
from typing import Any

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

import streamkde as sk
from streamkde._display.terminal import draw_density, printable
from streamkde.watch.events import Event, in_words
from streamkde.watch.fleet import Fleet
from streamkde.watch.outputs.output import Output

_EVENT_STYLES = {
    "alarm_start": "bold red",
    "alarm_worse": "bold red",
    "alarm_end": "green",
    "resumed": "green",
}
_STATE_STYLES = {"ALARM": "bold red", "silent": "yellow", "ok": "green", "learning": "dim"}
_LINES_FOR_EVENTS = 8


class LiveView(Output):
    """Users' text is only ever shown as `Text`, which is never read as markup."""

    def __init__(self, log: Output | None, fleet: Fleet, console: Console | None = None):
        super().__init__()
        self._log = log or Output()
        self._fleet, self._console = fleet, console or Console()
        self._live = Live(console=self._console, auto_refresh=False)

    def open(self) -> None:
        self._log.open()

    def write(self, events: list[Event]) -> int:
        events = events[: self._log.write(events)]
        lines = [
            Text(printable(in_words(event)), _EVENT_STYLES.get(event["event"], "yellow"))
            for event in events
        ]
        if lines:
            self._console.print(Text("\n").join(lines))
        return len(events)

    def sync(self) -> None:
        self._log.sync()

    def remark(self, text: str) -> None:
        self._console.print(Text(printable(text), "dim"))

    def refresh(self) -> None:
        self._live.start()
        self._live.update(self._table(), refresh=True)

    def close(self) -> None:
        self._log.close()
        if self._live.is_started:
            self._live.update(self._table())
            self._live.stop()

    def _table(self) -> Table:
        room = max(self._console.height - _LINES_FOR_EVENTS - 2, 1)
        width = min(max(self._console.width // 4, 10), 48)
        sensors = self._fleet.sensors
        shown = heapq.nsmallest(
            room,
            sensors,
            key=lambda key: (not sensors[key].in_alarm, not sensors[key].is_silent, key or ""),
        )
        rows = ((key, name, one) for key in shown for name, one in sensors[key].status().items())
        series = list(islice(rows, room))
        hidden = self._fleet.size - len(series)
        table = Table(
            Column("sensor", no_wrap=True, max_width=max(self._console.width - width - 50, 8)),
            Column("state", no_wrap=True),
            *(Column(name, justify="right", no_wrap=True) for name in ("latest", "1%")),
            Column("density", width=width, no_wrap=True, style="cyan"),
            Column("99%", no_wrap=True),
            box=None,
            caption=self._fleet.summary() + (f", not shown: {hidden:,}" if hidden else ""),
            caption_justify="left",
        )
        for key, column, status in series:
            named = key is None or len(sensors[key].columns) > 1
            name = " ".join(filter(None, [key, column if named else None]))
            state = _state(sensors[key], status)
            usual = status["usual"]
            table.add_row(
                Text(printable(name[:200])),
                Text(state, _STATE_STYLES[state]),
                "" if status["value"] is None else f"{status['value']:.6g}",
                *(_picture(sensors[key], column, usual, width) if usual else ()),
            )
        return table


def _state(monitor: Any, status: dict[str, Any]) -> str:
    if monitor.is_silent or status["silent"]:
        return "silent"
    return "ALARM" if status["alarm"] else "learning" if status["learning"] else "ok"


def _picture(monitor: Any, column: str, usual: Any, width: int) -> tuple[str, ...]:
    """A column's usual range, with its density in between."""
    low, high = usual
    curve = "█".center(width)
    if low < high:
        density = sk.KDE(bandwidth=(high - low) / 25)
        density.update_many(*monitor._remembered(column))
        x = np.linspace(low, high, 2 * width)
        curve = draw_density(x, density.pdf(x), width, lines=1).partition("\n")[0]
    return f"{low:.5g}", curve, f"{high:.5g}"

"""The watch itself: read, learn, report, save, in that order."""

import gc
import math
import signal
import time
from contextlib import ExitStack
from typing import Any

from streamkde.feeds.live.feed import Feed
from streamkde.watch.checkpoint import CheckpointFile
from streamkde.watch.events import Event, event
from streamkde.watch.fleet import Fleet
from streamkde.watch.forked_save import ForkedSave
from streamkde.watch.outputs.group import OutputGroup

_POLL_SECONDS = 0.1
_REFRESH_SECONDS = 0.25
_MALFORMED_REPORT_SECONDS = 5.0
_MOST_LINES_TOLD = 20
_MOST_COLUMNS_SAVED_IN_A_PAUSE = 200
# After a signal: how long a reader may take nothing, and how long it may put off the checkpoint.
_STALL_SECONDS = 2.0
_SLOW_READER_SECONDS = 5.0
# After the feed's end: how long a receiver may take nothing. It allows for a timeout and a retry.
_DEAD_RECEIVER_SECONDS = 15.0


class Timer:
    def __init__(self, seconds: float):
        self._seconds, self._due_at = seconds, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due_at

    def restart(self) -> None:
        self._due_at = time.monotonic() + self._seconds


class Watch:
    """`unwritten` are the events that the output has not taken, and the fleet has not counted."""

    def __init__(
        self, feed: Feed, fleet: Fleet, output: OutputGroup, checkpoint: CheckpointFile | None
    ):
        self._feed, self._fleet, self._output, self._checkpoint = feed, fleet, output, checkpoint
        self._saving = Timer(checkpoint.interval if checkpoint else 0.0)
        self._refreshing = Timer(_REFRESH_SECONDS)
        self._reporting = Timer(_MALFORMED_REPORT_SECONDS)
        self._saved_mark: Any = None
        self._saving_mark: Any = None
        self._forked: ForkedSave | None = None
        self.unwritten: list[Event] = []
        self.stopped = self.has_lost_events = False
        # The seconds for which a stopped watch will still wait for its reader.
        self._patience = _SLOW_READER_SECONDS if checkpoint else math.inf
        self._output_error: OSError | None = None
        self._connected = True
        self.told: list[str] = []
        self._polled_at = time.monotonic()

    def run(self) -> None:
        """Until the feed ends, a signal comes or the output fails; then save what was taken.

        Any other error leaves the last checkpoint as it is.
        """
        with ExitStack() as cleanup:
            for number in (signal.SIGINT, signal.SIGTERM):
                cleanup.callback(signal.signal, number, signal.signal(number, self._stop))
            cleanup.callback(self._output.close)
            self._start(cleanup)
            cleanup.callback(self._abandon_saving)
            # Before the feed is read, so that a broker's session is never one that nobody knows.
            self._save()
            # The collector would otherwise walk every imported module once for each batch.
            gc.freeze()
            while not (self.stopped or self._feed.ended):
                self._step()
            whole = not self.stopped
            self._feed.stop()
            while not self._feed.ended:
                self._step()
            self._emit(self._fleet.finish() if whole else [])
            if whole:
                self._fleet.check_rules()
                self._remark(self._fleet.notes)
            self._emit(self._fleet.report_malformed())
            self._save()
            self._await_receivers()
            self._save()
            self.has_lost_events = self._output.account(is_saved=bool(self._checkpoint))
            if self._output_error:
                raise self._output_error
            if self.unwritten:
                fate = "come again on resuming" if self._checkpoint else "are lost"
                self._output.remark(f"{len(self.unwritten):,} events were not read, and {fate}")
                self.has_lost_events |= not self._checkpoint

    def _stop(self, *_: Any) -> None:
        # Only noted: a checkpoint must not hold half of a batch.
        if self.stopped:
            self._patience = min(self._patience, _STALL_SECONDS)
        self.stopped = True

    def _start(self, cleanup: ExitStack) -> None:
        saved = self._checkpoint.claim(cleanup) if self._checkpoint else None
        if saved:
            self._fleet.restore(saved)
            self.unwritten = saved.get("unwritten", [])
            self._output.restore(saved.get("outboxes", {}))
            self._output.remark(f"resumed with {self._fleet.summary()}")
        self._feed.open(saved["feed"] if saved else {})
        cleanup.callback(self._feed.close)
        self._output.open()

    def _step(self) -> None:
        feed, fleet = self._feed, self._fleet
        records = feed.poll(_POLL_SECONDS)
        if not feed.ended:
            records += feed.reader.release()
        now, connected = time.monotonic(), feed.connected
        if connected and not feed.is_behind:
            # One that is cut off, held up or in a backlog is not listening: no sensor is to blame.
            fleet.silence.listened += min(now - self._polled_at, 5 * _POLL_SECONDS)
        self._polled_at = now
        self._remark(feed.notes)
        if connected != self._connected and not self.stopped:
            self._connected = connected
            self._emit([event("reconnected" if connected else "disconnected")])
        fleet.count_faults(feed.reader.take_tally())
        self._emit(fleet.take(records, feed.arrival))
        self._remark(fleet.notes)
        if self._reporting.due and (report := fleet.report_malformed()):
            self._emit(report)
            self._reporting.restart()
        if self._refreshing.due:
            self._emit(fleet.overdue())
            self._tell_how_it_is_read()
            self._output.refresh()
            self._refreshing.restart()
        if not self.stopped:
            self._save_when_due()

    def _tell_how_it_is_read(self) -> None:
        """A feed may never end, so this is said as it becomes known."""
        if self._feed.ended or not self._fleet.sensors or len(self.told) > _MOST_LINES_TOLD:
            return
        account = self._feed.reader.account
        for line in account.remarks if self.told else account.lines():
            if line not in self.told:
                self.told.append(line)
                self._output.remark(line)

    def _remark(self, notes: list[str]) -> None:
        # One at a time, as another thread may be adding to them.
        while notes:
            self._output.remark(notes.pop(0))

    def _emit(self, events: list[Event]) -> None:
        """Wait for the output to take the events, unless that would keep a stopped watch alive."""
        unwritten = self.unwritten
        unwritten += events
        stalled = 0.0
        while unwritten and not self._output_error:
            started, stopped = time.monotonic(), self.stopped
            try:
                count = self._output.write(unwritten)
            except OSError as error:
                self._output_error, self.stopped = error, True
                return
            kinds = (event["event"] for event in unwritten[:count])
            self._fleet.counts.update(kind for kind in kinds if kind != "malformed")
            del unwritten[:count]
            if stopped:
                waited = time.monotonic() - started
                stalled = 0.0 if count else stalled + waited
                self._patience = 0.0 if stalled > _STALL_SECONDS else self._patience - waited
                if self._patience <= 0.0:
                    return

    def _await_receivers(self) -> None:
        output = self._output
        output.finish()
        while self._patience > 0.0 and output.is_delivering(
            _STALL_SECONDS if self.stopped else _DEAD_RECEIVER_SECONDS
        ):
            started = time.monotonic()
            time.sleep(_POLL_SECONDS)
            output.refresh()
            if self.stopped:
                self._patience -= time.monotonic() - started
            else:
                self._save_when_due()

    def _save_when_due(self) -> None:
        if self._forked and self._forked.is_over():
            forked, self._forked = self._forked, None
            if forked.put_in_place():
                self._commit()
            else:
                # Here it succeeds after all, or raises what is wrong.
                self._save()
        elif self._checkpoint and self._saving.due and not self._forked:
            self._save(aside=self._fleet.size > _MOST_COLUMNS_SAVED_IN_A_PAUSE)

    def _save(self, aside: bool = False) -> None:
        if not self._checkpoint:
            return
        self._abandon_saving()
        position = self._feed.position()
        if self._mark(position) != self._saved_mark:
            self._emit(self._fleet.report_malformed())
            self._output.sync()
            # Before the outboxes are copied, as their threads go on meanwhile.
            self._saving_mark, outboxes = self._mark(position), self._output.state()
            extras = {"feed": position, "unwritten": self.unwritten, "outboxes": outboxes}
            if aside:
                self._forked = self._checkpoint.save_aside(lambda: self._fleet.state() | extras)
            if not self._forked:
                self._checkpoint.save(self._fleet.state() | extras)
                self._commit()
        elif self._feed.ended:
            self._feed.commit()
        self._saving.restart()

    def _commit(self) -> None:
        self._saved_mark = self._saving_mark
        self._feed.commit()

    def _abandon_saving(self) -> None:
        if self._forked:
            self._forked.abandon()
            self._forked = None

    def _mark(self, position: dict[str, Any]) -> Any:
        """What changes whenever there is something new to save."""
        return position, self._fleet.counts.total(), len(self.unwritten), self._output.mark

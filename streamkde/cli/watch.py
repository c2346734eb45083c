"""`streamkde watch`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from streamkde.cli.options import READING, make_starts, reader_options, refuse_overwriting, shared
from streamkde.cli.outputs import Receivers, receiver_options

if TYPE_CHECKING:
    from streamkde.feeds.live.feed import Feed


@click.command(short_help="Raise alarms on a pipe, a growing file or MQTT topics.")
@click.argument("source")
@click.option("--follow", is_flag=True, help="Keep reading the file as it grows and is rotated.")
@shared(*READING, "by")
@click.option(
    "--false-alarm-rate",
    type=click.FloatRange(1e-4, 0.5),
    default=0.01,
    show_default=True,
    help="Lower widens the margins around what is usual, and higher narrows them.",
)
@click.option("--estimator", metavar="SPEC", help="Also flag rows that this density finds rare.")
@shared("window", "half-life")
@click.option("--model", metavar="FILE", help="Hold what `streamkde fit` wrote as the baseline.")
@shared("baseline", "rules")
@click.option(
    "--silence",
    metavar="SPAN",
    help="Report a sensor unheard for so long. Default: five times its longest recent gap.",
)
@click.option(
    "--max-sensors",
    type=click.IntRange(1),
    default=10_000,
    show_default=True,
    help="Readings of further sensors are counted as malformed.",
)
@click.option("--checkpoint", metavar="FILE", help="Save to this file, and resume from it.")
@click.option(
    "--checkpoint-every",
    metavar="SPAN",
    default="10s",
    show_default=True,
    help="How often to save.",
)
@click.option("--ca-file", metavar="FILE", help="For mqtts://: trust this authority (PEM).")
@click.option("--cert-file", metavar="FILE", help="For mqtts://: the client's certificate (PEM).")
@click.option("--key-file", metavar="FILE", help="Its private key, if that is a file of its own.")
@click.option("--client-id", metavar="ID", help="For MQTT. Default: random, and checkpointed.")
@click.option("--output", "-o", metavar="FILE", help="Append the events to this file.")
@receiver_options
@shared("json")
def watch(
    source: str,
    follow: bool,
    false_alarm_rate: float,
    estimator: str | None,
    window: str | None,
    half_life: str | None,
    model: str | None,
    baseline: str | None,
    rules: str | None,
    silence: str | None,
    max_sensors: int,
    checkpoint: str | None,
    checkpoint_every: str,
    ca_file: str | None,
    cert_file: str | None,
    key_file: str | None,
    client_id: str | None,
    output: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Watch sensors for alarms, drift and silence, with one model a sensor.

    SOURCE is - for stdin, a log file, or mqtt://HOST[:PORT]/TOPIC (mqtts:// for
    TLS; credentials in STREAMKDE_MQTT_USERNAME and STREAMKDE_MQTT_PASSWORD). Events are written
    as JSON Lines; a terminal shows a live view instead.
    """
    from streamkde.watch.checkpoint import CheckpointFile
    from streamkde.watch.fleet import Fleet
    from streamkde.watch.loop import Watch
    from streamkde.watch.outputs.board import Board
    from streamkde.watch.outputs.group import OutputGroup
    from streamkde.watch.outputs.stream import EventFile, EventStream
    from streamkde.watch.starts import monitor_settings

    certificates = {"ca_file": ca_file, "cert_file": cert_file, "key_file": key_file}
    receivers = Receivers(reading)
    uses_tls = source.lower().startswith("mqtts://") or receivers.use_tls
    if any(certificates.values()) and not uses_tls:
        raise ValueError("--ca-file, --cert-file and --key-file are for an mqtts:// broker")
    inputs = [path for path in (source, model, baseline, rules, *certificates.values()) if path]
    refuse_overwriting(checkpoint, inputs)
    refuse_overwriting(output, inputs)
    if output and checkpoint and os.path.realpath(output) == os.path.realpath(checkpoint):
        raise ValueError("--output and --checkpoint must be different files")
    if model and (estimator or window or half_life or baseline):
        raise ValueError(
            "--model keeps its own estimator and forgetting, and is the baseline: give "
            "--estimator, --window and --half-life to `streamkde fit`, and no --baseline"
        )
    keywords = monitor_settings(estimator, window, half_life) | {
        "false_alarm_rate": false_alarm_rate,
        "silence": None if silence is None else f"{_seconds(silence, '--silence'):f}s",
    }
    starts = make_starts(keywords, reading, rules, baseline, model)

    def ignores(topic: str) -> bool:
        return receivers.is_own(topic) or starts.rules.ignores(topic)

    options = reader_options(reading, needs_time=True) | {"spellings": starts.spellings}
    feed = _feed(source, follow, options, checkpoint, client_id, certificates, ignores)
    feed.reader.tally.ignores = starts.rules.ignores_cell
    keys = list(reading["by"])
    by = "/".join(keys) or None
    fleet = Fleet(starts, max_sensors, by)
    settings = {
        "--by": keys if len(keys) > 1 else by,
        "--column": sorted(reading["columns"]),
        "--false-alarm-rate": false_alarm_rate,
        "--baseline": baseline and "LOG",
        "--estimator": estimator,
        "--window": window,
        "--half-life": half_life,
    }
    interval = _seconds(checkpoint_every, "--checkpoint-every")
    board = Board(fleet)
    others = receivers.outputs(board, source, client_id, certificates)
    log = EventFile(output) if output else None
    if live := sys.stdout.isatty() and not as_json:
        from streamkde.watch.view import LiveView
    sink = LiveView(log, fleet) if live else log or EventStream(sys.stdout)
    saver = CheckpointFile(checkpoint, settings, interval) if checkpoint else None
    outputs = OutputGroup(sink, others, board if receivers.show_states else None)
    running = Watch(feed, fleet, outputs, saver)
    running.run()
    if not running.stopped and fleet.counts["malformed"] and not fleet.counts["readings"]:
        raise ValueError(f"{feed.reader.tally.source} held no readings, only malformed lines")
    if not live:
        account = feed.reader.account
        for line in [json.dumps({"read": account.as_dict()})] if as_json else account.lines():
            if line not in running.told:
                sink.remark(line)
        sink.remark(fleet.summary())
    if running.has_lost_events:
        # Without a message, which would wait for the same reader.
        raise SystemExit(2)


def _seconds(span: str, option: str) -> float:
    from streamkde._core.base.times import span_seconds

    return span_seconds(f"{span}s" if span[-1:].isdigit() else span, option)


def _feed(
    source: str,
    follow: bool,
    options: dict[str, Any],
    checkpoint: str | None,
    client_id: str | None,
    certificates: dict[str, str | None],
    ignores: Callable[[str], bool],
) -> Feed:
    from streamkde.feeds.live.feed import BLOCK_SIZE
    from streamkde.feeds.live.follow import FileFeed
    from streamkde.feeds.live.lines import LineReader, needs_whole_file
    from streamkde.feeds.live.pipe import PipeFeed
    from streamkde.feeds.live.whole import WholeFileFeed
    from streamkde.watch.checkpoint import journal_of

    if "://" in source:
        from streamkde.feeds.live.mqtt.connection import Address, Certificates
        from streamkde.feeds.live.mqtt.feed import MqttFeed

        journal = journal_of(checkpoint) if checkpoint else None
        address, tls = Address.of(source), Certificates(**certificates)
        return MqttFeed(LineReader(**options), address, tls, journal, client_id, ignores)
    if source == "-":
        return PipeFeed(LineReader("stdin", **options), sys.stdin.fileno())
    reader = LineReader(source, **options)
    if os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source)):
        return PipeFeed(reader, os.open(source, os.O_RDONLY))
    if os.path.isfile(source) and not follow:
        with open(source, "rb") as file:
            if needs_whole_file(file.read(BLOCK_SIZE)):
                return WholeFileFeed(reader, source)
    return FileFeed(reader, source, follow, durable=checkpoint is not None)

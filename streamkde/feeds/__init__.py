"""Logs, pipes and messages, as records and batches of arrays."""

from streamkde.feeds.lines import LineReader
from streamkde.feeds.log import Log, read_log
from streamkde.feeds.options import LogError, LogOptions
from streamkde.feeds.records import Batch, Problem, Record, Tally, TextColumn
from streamkde.feeds.shards import Shard, list_shards

__all__ = [
    "Batch",
    "LineReader",
    "Log",
    "LogError",
    "LogOptions",
    "Problem",
    "Record",
    "Shard",
    "Tally",
    "TextColumn",
    "list_shards",
    "read_log",
]

"""Replay streams through the estimators, and show that they agree with batch estimates."""

from streamkde.replay.harness import Check, replay
from streamkde.replay.results import Checkpoint, Result, Run
from streamkde.replay.streams import Stream
from streamkde.replay.truths import MARRON_WAND, TRUTHS, NormalMixture, Truth

__all__ = [
    "MARRON_WAND",
    "TRUTHS",
    "Check",
    "Checkpoint",
    "NormalMixture",
    "Result",
    "Run",
    "Stream",
    "Truth",
    "replay",
]

"""The file that holds a watch's models together with its place in the feed."""

import glob
import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import streamkde as sk
from streamkde.watch import version_1
from streamkde.watch.forked_save import ForkedSave

FORMAT = "streamkde watch 2"


def is_checkpoint(contents: Any) -> bool:
    return isinstance(contents, dict) and contents.get("format") in (FORMAT, version_1.FORMAT)


def journal_of(checkpoint: str) -> Path:
    """Where a broker's messages wait for the next checkpoint."""
    return Path(f"{Path(checkpoint).resolve()}.journal")


class CheckpointFile:
    """`settings` are the options that shape the models, by name: a resumed watch repeats them."""

    def __init__(self, path: str, settings: dict[str, Any], interval: float):
        self.path, self._settings, self.interval = Path(path), settings, interval

    def claim(self, held: ExitStack) -> dict[str, Any] | None:
        """Be the file's only writer until `held` closes, and return any contents it has."""
        target = self.path.resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"--checkpoint: there is no folder {target.parent}")
        hidden = f".{target.name[:100]}"
        self._lock(held.enter_context(target.with_name(f"{hidden}.lock").open("a")))
        # What `sk.save` was writing when an earlier watch was killed.
        for draft in target.parent.glob(f"{glob.escape(hidden)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()
        if not target.exists():
            return None
        saved: dict[str, Any] = sk.load(self.path)
        if not is_checkpoint(saved):
            raise ValueError(f"{self.path} is not a checkpoint; a fitted model goes in --model")
        for name, value in self._settings.items():
            if (old := saved["settings"].get(name)) != value:
                raise ValueError(
                    f"{self.path} was made with {_typed(name, old)}, and this watch has "
                    f"{_typed(name, value)}: give the same, or name a new checkpoint"
                )
        return saved

    def save(self, state: dict[str, Any]) -> None:
        sk.save(self._contents(state), self.path)

    def save_aside(self, state: Callable[[], dict[str, Any]]) -> ForkedSave | None:
        """Begin to save in a copy of this process, if one can be had."""
        return ForkedSave.begin(lambda: self._contents(state()), self.path)

    def _contents(self, state: dict[str, Any]) -> dict[str, Any]:
        return {"format": FORMAT, "settings": self._settings, **state}

    def _lock(self, file: TextIO) -> None:
        if os.name != "posix":
            return
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(f"{self.path} is in use by another watch") from None


def _typed(name: str, value: Any) -> str:
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{name} {one}" for one in values if one is not None) or f"no {name}"

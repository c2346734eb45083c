"""Saving a large fleet in a forked copy of the process, while the watch itself goes on.

The copy only fills a draft, and the watch puts that in place. So a copy that outlives a killed
watch can never replace a later checkpoint, and it holds no lock, pipe or port.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from streamkde._saving import file as storage

_LONGEST_SECONDS = 600


class ForkedSave:
    def __init__(self, process: int, draft: Path, path: Path):
        self._process, self._draft, self._path = process, draft, path
        self._status: int | None = None

    @classmethod
    def begin(cls, contents: Callable[[], Any], path: Path) -> "ForkedSave | None":
        """None where forking is unsafe, or there is no memory for it."""
        if sys.platform != "linux":
            return None
        draft = storage.draft_of(path)
        with storage.open_draft(draft, path) as file, warnings.catch_warnings():
            # Python warns of other threads' locks, and the copy takes none.
            warnings.simplefilter("ignore", DeprecationWarning)
            try:
                process = os.fork()
            except OSError:
                draft.unlink()
                return None
            if not process:
                _write_and_exit(contents, file)
        return cls(process, draft, path)

    def is_over(self, wait: bool = False) -> bool:
        if self._status is None:
            try:
                ended, status = os.waitpid(self._process, 0 if wait else os.WNOHANG)
            except ChildProcessError:
                # Whoever started the watch had it ignore SIGCHLD, so the outcome is not known.
                ended, status = True, 1
            self._status = status if ended else None
        return self._status is not None

    def put_in_place(self) -> bool:
        """Once it `is_over`. False if the copy failed, which leaves the file as it was."""
        try:
            if self._status == 0:
                storage.put_in_place(self._draft, self._path)
        finally:
            self._draft.unlink(missing_ok=True)
        return self._status == 0

    def abandon(self) -> None:
        if not self.is_over():
            os.kill(self._process, signal.SIGKILL)
            self.is_over(wait=True)
        self._draft.unlink(missing_ok=True)


def _write_and_exit(contents: Callable[[], Any], file: BinaryIO) -> NoReturn:
    try:
        # A collection would touch, and so copy, all the memory that the two processes share.
        gc.disable()
        # One that hangs would leave the watch without checkpoints.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LONGEST_SECONDS)
        os.closerange(0, file.fileno())
        os.closerange(file.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        storage.write(contents(), file)
        os._exit(0)
    finally:
        os._exit(1)

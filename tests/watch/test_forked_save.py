import os
import sys
import time

import pytest

import streamkde as sk
from streamkde.feeds.live.mqtt.inbox import Inbox, Message
from streamkde.watch.forked_save import ForkedSave
from tests.watch.running import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux saves aside")


@pytest.fixture
def path(tmp_path):
    sk.save("old", tmp_path / "c.skde")
    return tmp_path / "c.skde"


def test_the_file_holds_the_moment_of_the_fork_and_only_once_it_is_put_in_place(path):
    state = ["then"]
    saving = ForkedSave.begin(lambda: state, path)
    state[0] = "now"
    until(saving.is_over)
    assert sk.load(path) == "old"
    assert saving.put_in_place() and sk.load(path) == ["then"]


@pytest.mark.parametrize("contents", [object, lambda: time.sleep(60)], ids=["fails", "abandoned"])
def test_an_unfinished_save_leaves_the_old_file_and_no_draft(path, contents):
    saving = ForkedSave.begin(contents, path)
    if contents is object:
        until(saving.is_over)
        assert not saving.put_in_place()
    else:
        saving.abandon()
    assert sk.load(path) == "old" and os.listdir(path.parent) == ["c.skde"]


def test_the_copy_holds_no_pipe_open(path):
    reading, writing = os.pipe()
    saving = ForkedSave.begin(lambda: time.sleep(60), path)
    os.close(writing)
    with open(reading) as pipe:
        assert pipe.read() == "" and not saving.is_over()
    saving.abandon()


def test_the_journal_keeps_what_was_taken_while_the_checkpoint_was_written(tmp_path):
    inbox = Inbox(tmp_path / "journal", "me", None)

    def arrive(payload):
        inbox.put([Message("a", payload, 0)], 0.0)

    arrive("saved")
    inbox.take(0)
    arrive("waiting")
    taken = inbox.mark()
    arrive("later")
    inbox.take(0)
    inbox.trim()
    arrive("last")
    inbox.close()
    again = Inbox(tmp_path / "journal", "me", taken)
    assert [one.messages[0].payload for one in again.take(0)] == ["waiting", "later", "last"]
    again.close()
    assert b"saved" not in (tmp_path / "journal").read_bytes()

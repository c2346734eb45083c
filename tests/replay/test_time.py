"""Spans of time, late readings and wrong clocks."""

import numpy as np
import pytest

import streamkde as sk
from streamkde._core.forgetting.policy import Forgetting
from streamkde.replay import Check, Stream, replay
from streamkde.replay.reference.remembering import Timelines

N = 1200
ROW = np.arange(N)
STEADY = 1.7e9 + 60.0 * ROW
CLOCKS = {
    "steady": (STEADY, 0),
    "jitter": (STEADY + 600 * np.random.default_rng(0).normal(size=N), 0),
    "a long gap": (STEADY + 1e7 * (ROW > 590), 0),
    "one stamp in 1970": (np.where(ROW == 500, 0, STEADY), 0),
    "one stamp in 2099": (np.where(ROW == 500, 4.08e9, STEADY), 1),
    "reset to 1970": (np.where(ROW > 590, STEADY - STEADY[590], STEADY), 1),
    "reset twice": (STEADY - 1e8 * (ROW // 450), 2),
    "set back ten hours": (STEADY - 36_000 * (ROW > 590), 1),
}
FORGETTING = [
    {"window": "1h"},
    {"half_life": "20min"},
    {"window": 50, "half_life": "20min"},
    {"window": "1h", "half_life": 30},
]


def drifting(times):
    x = np.random.default_rng(1).normal(size=N) + ROW / 300
    return Stream.of(np.where(ROW % 7 == 3, np.nan, x), times=times)


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("forgetting", FORGETTING, ids=str)
def test_a_wrong_clock_is_no_failure(clock, forgetting):
    times, jumps = CLOCKS[clock]
    marks = [502, 505, 520, 595, 610, 700]
    result = replay(drifting(times), ["gaussian", "ecdf"], checkpoints=marks, **forgetting)
    assert result.converged, result
    assert not any(run.checkpoints[-1].not_compared for run in result.runs)
    assert (f"times that a wrong clock was followed: {jumps}" in result.notes) == bool(jumps)


@pytest.mark.parametrize("clock", ["one stamp in 2099", "reset to 1970"])
def test_a_fault_is_still_caught_after_a_wrong_clock(clock):
    check = Check(sk.ECDF(window="61min"), like=sk.ECDF(window="60min"))
    assert not replay(drifting(CLOCKS[clock][0]), check, checkpoints=1).converged


def held(x, times, **forgetting):
    stream = Stream.of(x, times=times)
    present = ~np.isnan(stream.columns["x"])
    return Timelines(stream, present, Forgetting(**forgetting)).after(len(x))[0].held(len(x))


def test_a_span_is_open_at_its_old_end_and_a_missing_readings_time_passes():
    assert held([1, 2, 3, None], [0, 1, 5, 10], window_seconds=9).rows.tolist() == [2]


def test_missing_readings_take_no_slot_and_cause_no_ageing():
    found = held([1, 2, None, 3, None], None, window_rows=2, half_life_rows=1)
    assert (found.rows.tolist(), found.weights.tolist()) == ([1, 3], [0.5, 1])


def test_a_late_reading_has_the_weight_of_its_stamp():
    assert held([1, 2], [20, 0], half_life_seconds=10).weights.tolist() == [1, 0.25]


class Scripted:
    """A Gaussian that is told which rows to drop, and how to mend the stamps of the others."""

    def __init__(self, mended, **forgetting):
        self.mended, self.gaussian = iter(mended.tolist()), sk.Gaussian(**forgetting)

    def update(self, x, t):
        if (t := next(self.mended)) == t:
            self.gaussian.update(x, t=t)

    def pdf(self, x):
        return self.gaussian.pdf(x)

    @property
    def n_samples(self):
        return self.gaussian.n_samples

    @property
    def n_clock_jumps(self):
        return 7


def verdict(times, mended, rows, **forgetting):
    check = Check(Scripted(mended, **forgetting), like=sk.Gaussian(**forgetting))
    stream = Stream.of(np.random.default_rng(1).normal(size=N), times=times)
    return replay(stream.head(rows), check, checkpoints=1).runs[0].verdict


def dropping(times, start, stop):
    return np.where((start <= ROW) & (stop > ROW), np.nan, times)


TIMED = [{"window": "1h"}, {"half_life": "20min"}]


@pytest.mark.parametrize("forgetting", TIMED, ids=str)
@pytest.mark.parametrize("ahead", [4e4, 2e9])
def test_ignoring_everything_after_a_future_stamp_fails(forgetting, ahead):
    times = STEADY + ahead * (ROW == 500)
    deaf = dropping(times, 501, N)
    assert verdict(times, deaf, 504, **forgetting) == "ok"
    assert [verdict(times, deaf, rows, **forgetting) for rows in (512, N)] == ["FAILED"] * 2


@pytest.mark.parametrize("forgetting", TIMED, ids=str)
@pytest.mark.parametrize(("length", "shift"), [(1, 2e9), (5, 4e4), (20, 1e6), (100, -1e6)])
def test_an_excursion_must_be_dropped_once_the_timeline_goes_on(forgetting, length, shift):
    times = np.concatenate([STEADY[:500], STEADY[500 : 500 + length] + shift, STEADY[500:]])[:N]
    rows, right = 512 + length, dropping(times, 500, 500 + length)
    assert verdict(times, right, rows, **forgetting) == "ok"
    assert verdict(times, dropping(right, 0, 500), rows, **forgetting) == "FAILED"
    assert verdict(times, STEADY, rows, **forgetting) == "FAILED"


@pytest.mark.parametrize("forgetting", TIMED, ids=str)
def test_a_small_leap_may_be_kept_or_dropped_but_takes_nothing_with_it(forgetting):
    times = STEADY + 1800 * (ROW == 500)
    found = [
        verdict(times, dropping(times, 500, stop), 520, **forgetting) for stop in (500, 501, 503)
    ]
    assert found == ["ok", "ok", "FAILED"]


@pytest.mark.parametrize("forgetting", TIMED, ids=str)
def test_a_reset_is_in_doubt_only_until_it_has_lasted(forgetting):
    times = STEADY - 1e8 * (ROW >= 500)
    deaf = dropping(times, 500, N)
    assert [verdict(times, each, 510, **forgetting) for each in (deaf, STEADY)] == ["ok", "ok"]
    assert [verdict(times, each, 575, **forgetting) for each in (deaf, STEADY)] == ["FAILED", "ok"]


@pytest.mark.parametrize(("pause", "expected"), [(0, "ok"), (97, "ok"), (900, "FAILED")])
def test_earlier_readings_come_just_before_a_reset(pause, expected):
    mended = STEADY + (pause - 60) * (ROW >= 500)
    assert verdict(STEADY - 1e8 * (ROW >= 500), mended, 560, half_life="20min") == expected


@pytest.mark.parametrize("seed", range(6))
def test_ordinary_logs_converge(seed):
    """Repeated stamps, gaps and late readings."""
    rng = np.random.default_rng(seed)
    steps = rng.choice([0, 60, 200, 9000, 1e6], N, p=[0.2, 0.7, 0.09, 0.007, 0.003])
    times = 1.7e9 + steps.cumsum() - rng.choice([0, 150, 2000, 3e4], N, p=[0.9, 0.06, 0.03, 0.01])
    for forgetting in TIMED:
        result = replay(drifting(times), "gaussian", **forgetting)
        assert result.converged, str(result)


@pytest.mark.parametrize(
    ("faults", "forgetting"),
    [
        ([(500, 530, -4e4), (505, 515, 5000)], {"window": "1h"}),
        ([(500, N, -1e9), (502, 532, 1e6)], {"half_life": "20min"}),
        ([(500, N, -4e4), (540, 550, 1800)], {"window": "1h"}),
        ([(500, 510, 1e9), (501, 511, -4e4)], {"half_life": "20min"}),
        ([(500, 510, -1e6), (502, 512, 4e4)], {"half_life": "20min"}),
        ([(500, 530, 1e6), (540, 640, -5000)], {"half_life": "20min"}),
        ([(500, 510, 5000), (590, 591, 1800)], {"half_life": "20min"}),
        ([(500, 503, -1e7), (504, 507, 1e6), (508, 509, 1e4)], {"half_life": "20min"}),
        ([(500, 510, 1800), (540, 541, 1e6)], {"half_life": "20min"}),
        ([(500, 503, 1800), (515, 518, -1800), (530, 533, 1e4)], {"half_life": "20min"}),
    ],
)
def test_one_clock_fault_on_another_is_no_failure(faults, forgetting):
    times = STEADY + sum(by * ((start <= ROW) & (stop > ROW)) for start, stop, by in faults)
    stream = drifting(times).head(700)
    assert replay(stream, "gaussian", checkpoints=[520, 555, 605], **forgetting).converged
    assert verdict(times, dropping(STEADY, 500, N), 690, **forgetting) != "ok"


@pytest.mark.parametrize("forgetting", TIMED, ids=str)
def test_a_shuffled_log_is_no_failure(forgetting):
    stream = drifting(np.random.default_rng(0).permutation(STEADY))
    assert replay(stream, "gaussian", checkpoints=3, **forgetting).converged

from pathlib import Path

import pytest

from tests.watch.running import events_of, invoke, normal


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_log(name, sensors, start=0, order=sorted):
    rows = [(t, key, x) for key, xs in sensors.items() for t, x in enumerate(xs, start)]
    lines = [f"{1_700_000_000 + 60 * t},{key},{x}\n" for t, key, x in order(rows)]
    Path(name).write_text("time,id,temp\n" + "".join(lines))


def outline(result):
    assert result.exit_code == 0, result.stderr
    return [
        (e["event"], e["sensor"], e.get("reading"))
        for e in events_of(result.stdout)
        if e["event"] != "drift"
    ]


def test_a_baseline_holds_an_alarm_open_and_misses_an_absent_sensor():
    write_log("healthy.csv", {"a": normal(1000, 80), "b": normal(1000, 20)})
    fault = normal(1000, 120, seed=1)
    fault[700] = 170
    write_log("log.csv", {"a": [80.5, *fault, *normal(100, 80)], "c": normal(1101)}, start=90_000)
    result = invoke("log.csv", "--by=id", "--baseline=healthy.csv")
    start, silent, worse, end = outline(result)
    assert (start, silent, worse) == (
        ("alarm_start", "a", 2),
        ("silent", "b", None),
        ("alarm_worse", "a", 702),
    )
    assert end[0] == "alarm_end" and end[2] > 1001 and "nothing that fits c" in result.stderr


def test_an_absent_sensor_is_missed_in_a_short_log_too():
    write_log("healthy.csv", {"a": normal(300), "b": normal(300)})
    write_log("log.csv", {"a": normal(3)})
    assert outline(invoke("log.csv", "--by=id", "--baseline=healthy.csv")) == [
        ("silent", "b", None)
    ]


@pytest.mark.parametrize("block", [100, 1000])
def test_an_export_sorted_by_sensor_has_no_silence(block):
    def order(rows):
        return sorted(rows, key=lambda row: (row[0] // block, row[1], row[0]))

    write_log("log.csv", {key: normal(500) for key in "abc"}, order=order)
    assert outline(invoke("log.csv", "--by=id")) == []


def test_a_fill_value_is_remarked_on_and_hides_nothing():
    xs = normal(3100, 80)
    xs[99::100], xs[3040:3045] = [-9999] * 31, [95] * 5
    write_log("log.csv", {"a": xs})
    result = invoke("log.csv")
    assert ("alarm_start", None, 3041) in outline(result) and "--missing -9999" in result.stderr


def test_a_switch_that_turns_pages():
    Path("log.jsonl").write_text('{"leak": false}\n' * 500 + '{"leak": true}\n')
    assert outline(invoke("log.jsonl")) == [("alarm_start", None, 501)]


def test_a_clock_that_is_set_back_is_reported():
    rows = [
        f"{1_700_000_000 + 60 * t - 7200 * (t >= 300)},{x}\n" for t, x in enumerate(normal(600))
    ]
    Path("log.csv").write_text("time,x\n" + "".join(rows))
    assert outline(invoke("log.csv")) == [("clock", None, 301)]


RULES = """
[[rule]]
column = "temp"
max = 82

[[rule]]
sensor = "oven*"
max = 300

[[rule]]
sensor = "test-?"
ignore = true
"""


def test_rules_go_by_sensor_and_column_and_may_change_on_resuming():
    Path("rules.toml").write_text(RULES, "utf-8-sig", newline="\r\n")
    write_log("log.csv", {"oven-1": [250], "tank": [85], "test-1": [999]})
    options = "log.csv", "--by=id", "--rules=rules.toml", "--checkpoint=c.skde"
    result = invoke(*options)
    assert outline(result) == [("alarm_start", "tank", 1)] and "sensors: 2" in result.stderr
    Path("rules.toml").write_text(RULES.replace("300", "200"))
    write_log("log.csv", {"oven-1": [250, 250], "tank": [85], "test-1": [999]})
    assert outline(invoke(*options)) == [("alarm_start", "oven-1", 2)]


def test_the_bad_cells_of_an_ignored_column_are_not_malformed():
    Path("log.csv").write_text("a,b\n" + "1,2\n" * 50 + "1,oops\n")
    Path("rules.toml").write_text('[[rule]]\ncolumn = "b"\nignore = true\n')
    assert outline(invoke("log.csv")) == [("malformed", None, None)]
    assert outline(invoke("log.csv", "--rules=rules.toml")) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max = 300", "maximum = 300", "line 8: maximum is no setting"),
        ("max = 300", 'max = "hot"', "line 8: max must be a number"),
        ("max = 300", "max = 3 00", "line 8"),
        ("max = 300", "max = 300\nmin = 400", "line 9: min is 400, which is above max"),
        ("max = 300", 'direction = "high"', "line 8: direction must be"),
        ("max = 300", 'period = "soon"', "line 8: period"),
        ("max = 300", "", "line 6: this rule sets nothing"),
        ("ignore = true", 'ignore = "yes"', "line 12: ignore must be true or false"),
        ('"oven*"', "7", "line 7: sensor must be a pattern"),
        ("[[rule]]", "[[rules]]", "line 2: each rule must start"),
    ],
)
def test_a_mistake_in_the_rules_gets_its_line(old, new, message):
    Path("rules.toml").write_text(RULES.replace(old, new))
    write_log("log.csv", {"a": [1]})
    result = invoke("log.csv", "--rules=rules.toml")
    assert result.exit_code == 2 and message in " ".join(result.stderr.split())


def test_a_baseline_needs_no_stamps_and_what_fits_nothing_is_remarked_on():
    Path("healthy.csv").write_text("temp\n" + "".join(f"{x}\n" for x in normal(500, 80)))
    Path("log.csv").write_text("temp,flow\n120,1\n")
    Path("rules.toml").write_text('[[rule]]\ncolumn = "tmep"\nmax = 1\n')
    result = invoke("log.csv", "--baseline=healthy.csv", "--rules=rules.toml")
    assert outline(result) == [("alarm_start", None, 1)]
    assert "--baseline lacks flow" in result.stderr and "rule 1 of --rules fits no" in result.stderr


def test_the_bad_cells_of_an_ignored_sensor_are_not_malformed():
    write_log("log.csv", {"a": [1] * 50 + ["oops"], "test-1": [1] + ["oops"] * 50})
    Path("rules.toml").write_text(RULES)
    reports = events_of(invoke("log.csv", "--by=id", "--rules=rules.toml").stdout, "malformed")
    assert reports[-1]["total"] == 1


def test_a_baseline_fits_columns_that_are_spelled_in_another_case():
    write_log("healthy.csv", {"a": normal(500, 80)})
    Path("log.csv").write_text("Time,ID, TEMP \n1800000000,a,120\n")
    result = invoke("log.csv", "--by=id", "--baseline=healthy.csv")
    assert outline(result) == [("alarm_start", "a", 1)] and "lacks" not in result.stderr


@pytest.mark.parametrize("others", ["a", "ac"])
def test_a_sensor_that_never_reports_is_silent_at_a_time_of_the_log(others):
    write_log("healthy.csv", {"a": normal(300), "b": normal(300)})
    write_log("log.csv", {key: normal(300) for key in others})
    (silent,) = events_of(invoke("log.csv", "--by=id", "--baseline=healthy.csv").stdout, "silent")
    assert "2023-11-14T22:15" <= silent["time"] <= "2023-11-15T03:12:20.000Z"


def test_a_bad_cell_counts_although_an_ignored_sensor_has_blanks_in_its_column():
    write_log("log.csv", {"a": [1] * 50 + ["oops"], "test-1": [""] * 50 + ["hmm"]})
    Path("rules.toml").write_text(RULES)
    (report,) = events_of(invoke("log.csv", "--by=id", "--rules=rules.toml").stdout, "malformed")
    assert report["examples"] == ["log.csv, line 102: 'oops' in 'temp' is no number"]

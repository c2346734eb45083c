"""Real logs against a pandas reading that is told every quirk."""

import numpy as np
import pandas as pd

from streamkde.feeds import LineReader, LogError, read_log
from tests.feeds.readers import columns_of, from_backlog, from_file, line_by_line

QUIRKS = {
    "AirQualityUCI.csv": {"sep": ";", "decimal": ",", "na_values": [-200]},
    "ibutton.csv": {"skiprows": 14, "encoding": "latin-1"},
    "toa5_treefort_1000x.dat": {"skiprows": [0, 2, 3], "na_values": ["NAN"]},
    "skab_anomaly-free.csv": {"sep": ";"},
    "skab_valve1_0.csv": {"sep": ";"},
}
TIME_FORMATS = {"AirQualityUCI.csv": "%d/%m/%Y %H.%M.%S", "ibutton.csv": "%m/%d/%Y %H:%M"}
TIME_NAMES = {"timestamp", "datetime", "date", "time", "date/time"}


def test_every_table_equals_pandas(shared_data):
    paths = [path for path in shared_data.iterdir() if path.suffix in (".csv", ".txt", ".dat")]
    assert paths
    for path in paths:
        frame = pd.read_csv(path, **QUIRKS.get(path.name, {}))
        frame = frame.dropna(how="all").dropna(how="all", axis=1)
        stamps = [name for name in frame if name.lower() in TIME_NAMES]
        log = read_log(path, time=bool(stamps), missing=-200)
        batches = list(log.batches())
        assert log.columns == list(frame.select_dtypes("number")), path
        assert (log.tally.rows, log.tally.skipped) == (len(frame), 0), path
        for name in log.columns:
            values = np.concatenate([batch.values[name] for batch in batches])
            np.testing.assert_allclose(values, frame[name].to_numpy(), rtol=1e-12)
            assert log.tally.missing[name] == frame[name].isna().sum()
        if stamps:
            text = frame[stamps[0]].str.cat(frame[stamps[1:]], sep=" ")
            moments = pd.to_datetime(text, format=TIME_FORMATS.get(path.name))
            expected = (moments - pd.Timestamp(0)).dt.total_seconds()
            assert np.array_equal(np.concatenate([batch.times for batch in batches]), expected)
        with path.open("rb") as stream:
            assert sum(1 for _ in LineReader().read(stream)) == len(frame), path


def test_files_and_feeds_agree_on_every_table(shared_data, thoroughness):
    paths = [p for p in shared_data.rglob("*.*") if p.suffix in (".csv", ".txt", ".dat")]
    # Files with one header are alike, and only `make stress` tries them all.
    kinds = {
        path if thoroughness > 1 else path.read_bytes()[:15]: path
        for path in sorted(paths, key=lambda path: -path.stat().st_size)
        if path.parent.name != "licenses"
    }
    for path in kinds.values():
        data = path.read_bytes()
        try:
            expected, log = from_file(data, time=True)
        except LogError as error:
            assert "no column of dates" in str(error)
            expected, log = from_file(data)
        assert read_log(path).columns == log.columns, path
        for read in (from_backlog, line_by_line) if len(data) < 60_000 else (from_backlog,):
            records, reader = read(data, time=True)
            assert columns_of(records) == columns_of(expected), path
            assert [record.time for record in records] == [record.time for record in expected]
            assert reader.tally.skipped == log.tally.skipped, path

import pickle
import subprocess
import sys
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamkde.feeds import LogError, list_shards, read_log


@pytest.fixture
def parquet(tmp_path):
    times = [datetime(1970, 1, 1, 0, minute) for minute in range(4)]
    table = pa.table({"at": times, "id": [7, 8, 7, 8], "x": [1, 2, 3, 4], "y": list("123?")})
    pq.write_table(table, tmp_path / "log.parquet", row_group_size=3)
    return tmp_path / "log.parquet"


def test_row_groups_are_picklable_shards(parquet):
    shards = pickle.loads(pickle.dumps(list_shards(parquet, columns="x", time=True, by="id")))
    parts = [[(r.time, r.key, r.values["x"]) for r in shard.read()] for shard in shards]
    assert parts == [[(0, "7", 1), (60, "8", 2), (120, "7", 3)], [(180, "8", 4)]]


def test_numbers_stored_as_text_are_read(parquet):
    log = read_log(parquet, columns="y", time=True)
    assert [(r.time, r.values["y"]) for r in log][:3] == [(0, 1), (60, 2), (120, 3)]
    assert log.tally.missing["y"] == 1


def test_cut_off_parquet_is_refused(parquet):
    parquet.write_bytes(parquet.read_bytes()[:-20])
    with pytest.raises(LogError, match="cut off"):
        read_log(parquet)


def test_reading_does_not_import_pandas(parquet):
    csv = parquet.with_suffix(".csv")
    csv.write_text("at,id,x\n" + "2024-01-01 10:00:00,7,\n2024-01-01 10:00:00,7,1\n" * 5000)
    script = (
        "import sys; from streamkde.feeds import read_log\n"
        "for path in sys.argv[1:]: list(read_log(path, columns='x', time=True, by='id'))\n"
        "print('pandas' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, parquet, csv], text=True)
    assert output == "False\n"

import io
import json

import numpy as np
import polars as pl
import pytest

from streamkde.feeds import read_log


def table(rows):
    rng = np.random.default_rng(0)
    return {
        "TripId": list(range(rows)),
        "driver": [f"driver {n}" for n in range(rows)],
        "left": [f"2024-03-{1 + n % 28:02} 10:00" for n in range(rows)],
        "road": rng.choice(["wet", "dry", "none", None], rows).tolist(),
        "km": rng.normal(50, 5, rows).round(2).tolist(),
        "loaded": rng.choice([True, False, None], rows).tolist(),
        "wipers": rng.choice(["on", "off"], rows).tolist(),
        "cargo": [None] * (rows * 3 // 4) + ["sand"] * (rows // 4),
        "late": rng.choice(["yes", "no"], rows).tolist(),
    }


def columns_read(source, **options):
    log = read_log(source, categories=True, **options)
    records = list(log)
    return {name: [r.values.get(name) for r in records] for name in log.columns}, log


@pytest.mark.parametrize("rows", [40, 24_000])
@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet"])
def test_words_and_truth_values_are_kept_and_identifiers_are_not(form, rows):
    written, file = table(rows), io.BytesIO()
    getattr(pl.DataFrame(written), f"write_{form}")(file)
    found, log = columns_read(io.BytesIO(file.getvalue()), label="late")
    features = ["road", "km", "loaded", "wipers", "cargo"]
    assert json.dumps(found) == json.dumps({name: written[name] for name in features})
    assert log.categories == ["road", "loaded", "wipers", "cargo"]
    assert log.tally.missing["road"] == written["road"].count(None)
    assert log.account.columns_left_out == {
        "TripId": "identifiers",
        "driver": "identifiers",
        "left": "times",
    }


def test_a_word_among_numbers_is_still_a_bad_cell():
    text = b"km,road,late\n1.5,wet,y\nbroken,dry,n\n2.5,-200,n\n3,wet,y\n"
    found, log = columns_read(io.BytesIO(text), label="late", missing=-200)
    assert found["road"] == ["wet", "dry", None, "wet"]
    assert log.categories == ["road"] and log.tally.bad == {"km": 1}


def test_a_column_that_is_named_is_read_however_seldom_it_repeats():
    found, _ = columns_read(pl.DataFrame(table(40)), label="late", columns=["driver"])
    assert found == {"driver": table(40)["driver"]}


@pytest.mark.parametrize("doors", ["two", "2"])
def test_rows_need_no_number(doors):
    rows = [["red", "many", "a"], ["blue", "few", "b"], ["red", "some", "b"], ["tan", "lots", "a"]]
    rows.append(["red", doors, "a"])
    text = "Cars\ncolour;doors;kind\n" + "".join(";".join(row) + "\n" for row in rows)
    found, log = columns_read(io.BytesIO(text.encode()), label="kind")
    assert found == {"colour": [row[0] for row in rows], "doors": [row[1] for row in rows]}
    assert log.tally.skipped == 0

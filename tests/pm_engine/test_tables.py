import csv
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from pm_engine.engine.errors import RefusedError
from pm_engine.formatting.tables import ROWS_A_GROUP, write_table

COLUMNS = {"text": str, "count": int, "ratio": float, "flag": bool, "amount": Decimal, "time": datetime}
NOON = datetime(2030, 1, 1, 14, tzinfo=timezone(timedelta(hours=2)))
ROWS = [('20°C, "or"\nmore', -3, -0.1, False, Decimal("-999999999.000001"), NOON), (None,) * 6]


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_csv_spells_each_type_and_leaves_negative_numbers_alone(tmp_path):
    assert write_table(path := tmp_path / "a.CSV", COLUMNS, iter(ROWS)) == 2
    spelled = [ROWS[0][0], "-3", "-0.1", "false", "-999999999.000001", "2030-01-01T12:00:00.000000Z"]
    assert read_csv(path) == [list(COLUMNS), spelled, [""] * 6]


@pytest.mark.parametrize("copies", [0, ROWS_A_GROUP // 2 + 1])
def test_parquet_gives_back_what_was_written(tmp_path, copies):
    assert write_table(tmp_path / "a.Parquet", COLUMNS, ROWS * copies) == 2 * copies
    table = pq.read_table(tmp_path / "a.Parquet")
    assert table.column_names == list(COLUMNS)
    assert [tuple(row.values()) for row in table.to_pylist()] == ROWS * copies


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1+1"])
def test_text_never_becomes_a_formula(tmp_path, text):
    write_table(path := tmp_path / "a.csv", {"text": str}, [[text]])
    assert read_csv(path)[1] == [f"'{text}"]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_write_that_breaks_off_leaves_the_old_file(tmp_path, name):
    def rows():
        yield [datetime.now(UTC)]
        raise KeyboardInterrupt

    (path := tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, {"time": datetime}, rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "cause"), [("a.xlsx", "must end in"), ("no/a.csv", "cannot be written"), ("folder.csv", "is a folder")]
)
def test_a_bad_path_is_refused(tmp_path, name, cause):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(RefusedError, match=cause):
        write_table(tmp_path / name, COLUMNS, ROWS)


def test_parquet_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(RefusedError, match=r"pip install '\.\[parquet\]'"):
        write_table(tmp_path / "a.parquet", COLUMNS, ROWS)
    assert list(tmp_path.iterdir()) == []

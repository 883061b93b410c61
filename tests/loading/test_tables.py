import contextlib
import gzip
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from unittest import mock

import psycopg
import pyarrow as pa
import pyarrow.parquet
import pytest

from swarm.analyst import library
from swarm.db.engines import Postgres
from swarm.errors import BadInput
from swarm.loading import tables
from swarm.local import sample
from tests.support.fleet import refusal
from tests.support.waiting import until

AWKWARD = '城市,"50% ""off"" {}",Größe\n"a\tb\\N\nc",007,1234.50\n\\.,,\n'
AWKWARD_ROWS = [("a\tb\\N\nc", "007", Decimal("1234.50")), ("\\.", None, None)]


@pytest.fixture
def load(fleet, tmp_path):
    def load(text, user=fleet.runs.user, **options):
        (tmp_path / "t.csv").write_text(text)
        return fleet.call(tables.load(fleet.db, user, "t", tmp_path / "t.csv", **options))

    return load


@pytest.fixture(params=["copy", "insert"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(Postgres, "lets_anyone_copy", request.param == "copy")


def test_swarm_load(fleet, sql, tmp_path):
    file = tmp_path / "Q1 sales.csv.gz"
    file.write_bytes(gzip.compress(AWKWARD.encode()))
    assert "2 rows into q1_sales: 城市 (text)" in fleet.swarm("load", file).stdout
    assert sql("SELECT * FROM q1_sales") == AWKWARD_ROWS
    assert "--replace" in refusal("load", file, env=fleet.env)
    assert "swarm_" in refusal("load", file, "--table", "swarm_journal", "--replace", env=fleet.env)
    approver = {"SWARM_TOKEN": fleet.add_user("approver", roles=["approve"])[0]}
    assert "role ask" in refusal("load", file, "--table", "other", env=fleet.env | approver)
    assert "no file" in refusal("load", tmp_path / "gone.csv", env=fleet.env)


def test_unloading_asks_first_and_is_for_the_tables_readers(fleet, load, sql):
    load("a\nx\n")
    colleague = {"SWARM_TOKEN": fleet.add_user("colleague")[0]}
    assert "no table 't'" in refusal("unload", "t", "--yes", env=fleet.env | colleague)
    assert "no table" in refusal("unload", "swarm_journal", "--yes", env=fleet.env)
    assert fleet.swarm("unload", "t", input="n\n", check=False).returncode == 1
    assert sql("SELECT a FROM t") == [("x",)]
    fleet.swarm("unload", "t", input="y\n")
    assert sql("SELECT tablename FROM pg_tables WHERE tablename = 't'") == []


def test_a_load_says_how_to_remove_the_demos_table_and_its_notes_go_with_it(fleet, sql, tmp_path, monkeypatch):
    monkeypatch.setattr(library, "embed", mock.AsyncMock(return_value=[str([1.0] * 384)]))  # PyTorch is slow to load
    (tmp_path / "mine.csv").write_text("a\nx\n")
    fleet.call(tables.load(fleet.db, fleet.runs.user, sample.TABLE, tmp_path / "mine.csv", comment=sample.LABEL))
    assert f"swarm unload {sample.TABLE}" in fleet.swarm("load", tmp_path / "mine.csv").stderr
    for source in (sample.NOTES_SOURCE, "mine.md"):
        fleet.call(library.add(fleet.db, fleet.runs.user, source, "A note.", sample.TABLE))
    fleet.swarm("unload", sample.TABLE, "--yes")
    assert sql("SELECT source FROM swarm_library") == [("mine.md",)]


@pytest.mark.usefixtures("either_way", "small_blocks")
def test_a_load_is_all_or_nothing(load, sql):
    load(AWKWARD)
    for broken, cause in [("a,b\n" + "x,1\n" * 500 + "x,1,2\n", "line 502"), ("a,A\nx,1\n", "used twice")]:
        with pytest.raises(BadInput, match=cause):
            load(broken, replace=True)
    sql("CREATE VIEW uses_it AS SELECT * FROM t")
    with pytest.raises(BadInput, match="a view"):
        load("a\nx\n", replace=True)
    assert sql("SELECT * FROM t") == AWKWARD_ROWS
    assert sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'swarm_loading%'") == [(0,)]


@pytest.mark.usefixtures("either_way", "small_blocks")
def test_a_late_change_of_type_and_a_lost_connection_leave_each_row_once(load, sql, postgres_only):
    counts = []

    def on_rows(count):
        if not counts:
            sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation::regclass::text LIKE 'swarm_loading%'")
        counts.append(count)

    loaded = load("code,n\n" + "1,1\n" * 500 + "007,0.5\n", on_rows=on_rows)
    assert sql("SELECT count(*), min(code), sum(n) FROM t") == [(501, "007", Decimal("500.5"))]
    assert loaded.rows == counts[-1] == 501 and counts.count(counts[0]) > 1


def test_a_long_load_fails_no_write_to_another_table(load, sql, postgres_only):
    """So many that PostgreSQL could no longer keep each one's conflicts apart."""
    sql("SET synchronous_commit = off")
    sql("CREATE TABLE beats AS SELECT 0 AS beat")
    has_written = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"
    rows = 1_200_000

    def on_rows(count):
        if count == rows:
            until(lambda: sql(has_written))
            for _ in range(3000):
                with contextlib.suppress(psycopg.errors.SerializationFailure):
                    sql("UPDATE beats SET beat = beat + 1")

    load("n\n" + "1\n" * rows, on_rows=on_rows)
    assert sql("SELECT beat FROM beats") == [(3000,)]


def test_replacing_keeps_the_readers_and_is_for_them_alone(fleet, load, sql):
    colleague = fleet.add_user("colleague")[1].user
    load("a\nx\n")
    with pytest.raises(BadInput, match="may not read"):
        load("a\ny\n", colleague, replace=True)
    sql(f"GRANT SELECT ON t TO {colleague.login}")
    load("a\nz\n", replace=True)
    with psycopg.connect(colleague.database_url(fleet.url, fleet.env["SWARM_SECRET_KEY"])) as reader:
        assert reader.execute("SELECT a FROM t").fetchall() == [("z",)]


@pytest.mark.usefixtures("either_way")
def test_parquet_keeps_its_types(fleet, sql, tmp_path):
    kept = {
        "code": "007",
        "money": Decimal("12345678901234567890.12"),
        "big": 2**63 - 1,
        "day": date(2026, 1, 31),
        "noon": datetime(2026, 1, 31, 12),
        "moment": datetime(2026, 1, 31, 12, tzinfo=UTC),
        "clock": time(9, 30),
        "took": timedelta(days=2, seconds=1),
        "paid": True,
        "tags": [{"k": "v"}],
    }
    columns = {name: [value, None] for name, value in kept.items()}
    columns |= {"price": [19.99, float("nan")], "kind": pa.array(["a", None]).dictionary_encode()}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    fleet.call(tables.load(fleet.db, fleet.runs.user, "t", tmp_path / "t.parquet"))
    assert sql("SELECT * FROM t") == [(*kept.values(), Decimal("19.99"), "a"), (None,) * len(columns)]

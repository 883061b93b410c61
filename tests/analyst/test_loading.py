import gzip
from datetime import date
from decimal import Decimal

import pytest

from swarm.analyst.csv_file import CsvFile
from swarm.errors import BadInput
from tests.support.fleet import refusal

CLEAN = 'day,city,code,amount\n2026-01-31,Köln,007,1234.50\n2026-02-01,"Rome, IT",12,-3\n'
ROWS = [("2026-01-31", "Köln", "007", "1234.50"), ("2026-02-01", "Rome, IT", "12", "-3")]


def read(tmp_path, content, *options):
    (tmp_path / "file[1].csv").write_bytes(content.encode() if isinstance(content, str) else content)
    file = CsvFile(tmp_path / "file[1].csv", *options)
    return [(column.name, column.type) for column in file.columns], [row for rows in file.batches() for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Sales report\n\n" + CLEAN + "\n\n",
        "Sales report,,,\n,,,\n" + CLEAN + ",,,\nTotal,,,1231.50\n",
        "day;city;code;amount\n31.01.2026;Köln;007;1.234,50\n01.02.2026;Rome, IT;12;-3\n",
        'day\tcity\tcode\tamount\n1/31/2026\t Köln \t007\t"$1,234.50"\n2/1/2026\tRome, IT\t12\t-3\n',
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == (
        [("day", "DATE"), ("city", "TEXT"), ("code", "TEXT"), ("amount", "NUMERIC")],
        ROWS,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("region,amount,,,\nNorth,10,a,b,c\nSouth,20,d,e,f\n", "too few columns"),
        ("a,A\n1,2\n", "used twice"),
        ("day,n\n01/02/2026,1\n", "--dates"),
        ("a;n\nx;1.234\n", "decimals or thousands"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        ("2026-01-31,5\n2026-02-01,6\n", "header"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9\n", "columns"),
    ],
)
def test_what_is_ambiguous_or_broken_names_its_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        read(tmp_path, content)


def test_a_vendor_named_total_is_kept(tmp_path):
    assert read(tmp_path, "vendor,n\nShell,10\nBP,20\nTotal,7\n")[1][-1] == ("Total", "7")


def test_a_type_is_judged_on_the_whole_file(tmp_path):
    columns, _ = read(tmp_path, "n,day\n" + "1,01/02/2026\n" * 30_000 + "C1,01/02/2026\n", "dmy")
    assert columns == [("n", "TEXT"), ("day", "DATE")]


def test_swarm_load_never_replaces_a_table_unasked(fleet, sql, tmp_path):
    file = tmp_path / "Q1 sales.csv.gz"
    file.write_bytes(gzip.compress(CLEAN.replace("city", '"50% ""off"" {}"').encode()))
    assert "2 rows into q1_sales" in fleet.swarm("load", file).stdout
    assert sql("SELECT * FROM q1_sales ORDER BY 1")[0] == (date(2026, 1, 31), "Köln", "007", Decimal("1234.50"))
    assert "--replace" in refusal("load", file, env=fleet.env)
    fleet.swarm("load", file, "--replace")
    assert "swarm_" in refusal("load", file, "--table", "swarm_journal", "--replace", env=fleet.env)
    assert "no file" in refusal("load", tmp_path / "gone.csv", env=fleet.env)

    (tmp_path / "bad.csv").write_text("at\n2026-01-31T99:00:00Z\n")
    assert "out of range" in refusal("load", tmp_path / "bad.csv", "--table", "q1_sales", "--replace", env=fleet.env)
    assert sql("SELECT count(*) FROM q1_sales") == [(2,)]
    assert sql("SELECT count(*) FROM pg_tables WHERE tablename LIKE 'swarm_loading%'") == [(0,)]

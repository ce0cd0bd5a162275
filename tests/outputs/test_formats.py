"""What each format makes of values, and of files that were there before."""

import gzip
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from crawler.errors import CannotContinue, UsageError
from crawler.outputs import Format, Unwritten
from crawler.outputs.formats import parquet, xlsx
from tests.outputs.support import ALL, Log, numbered, numbers, read, run

HUGE = 2**70 + 1


@pytest.mark.parametrize("extension", ALL)
def test_a_late_column_and_awkward_text_are_kept(tmp_path, extension):
    path, text = tmp_path / f"out{extension}", 'Zoë, "中"\t😀\n2'
    run(Log([*numbered(0, 10), {"n": 10, "late": text}]), path)
    assert numbers(path) == list(range(11))
    assert read(path)[-1]["late"] == text


@pytest.mark.parametrize(
    ("extension", "expected"),
    [
        (".csv", ["", "true", "1.5", str(HUGE), f'{{"a":[{HUGE},"é"]}}', "?"]),
        (".sqlite", [None, 1, 1.5, str(HUGE), f'{{"a":[{HUGE},"é"]}}', "?"]),
        (".xlsx", [None, True, 1.5, str(HUGE), f'{{"a":[{HUGE},"é"]}}', "?"]),
        (".parquet", [None, "true", "1.5", str(HUGE), f'{{"a":[{HUGE},"é"]}}', "?"]),
    ],
)
def test_mixed_values_in_one_column(tmp_path, extension, expected):
    path = tmp_path / f"out{extension}"
    values = [None, True, 1.5, HUGE, {"a": [HUGE, "é"]}, "\ud800"]
    run(Log({"n": 1, "v": value} for value in values), path)
    assert [item["v"] for item in read(path)] == expected


def test_parquet_columns_are_typed_where_that_is_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    items = [{"i": 1, "f": 1, "b": True, "s": 2**60}, {"i": None, "f": 0.5, "b": False, "s": 0.5}]
    run(Log(items, batch=1), tmp_path / "out.parquet")
    first, _ = read(tmp_path / "out.parquet")
    assert repr(first) == repr({"i": 1, "f": 1.0, "b": True, "s": str(2**60)})


def test_csv_holds_no_formula(tmp_path):
    path = tmp_path / "out.csv"
    risky = ["=1+1", "+A1", "-1+A1", "@SUM(1)", "\t=1", " =1", "＝1"]
    log = Log({"=name": value} for value in [*risky, -5, "-19.90"])
    run(log, path)
    run(Log([{"=name": "again"}]), path)
    expected = ["'" + text for text in risky] + ["-5", "-19.90", "again"]
    assert read(path) == [{"'=name": text} for text in expected]
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")


def test_xlsx_holds_no_formula(tmp_path):
    path = tmp_path / "out.xlsx"
    texts = ["=1+1", "{=1+1}", "<r></r></is></c><c><f>1+1</f><is><r></r>", "<r>&</r>"]
    run(Log({"=name": text} for text in texts), path)
    assert read(path) == [{"=name": text} for text in texts]
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


def test_an_item_too_long_for_xlsx_costs_no_other(tmp_path):
    path = tmp_path / "out.xlsx"
    log = Log([{"n": 0, "t": "x" * 32_767}, {"n": 1, "t": "😀" * 20_000}, {"n": 2}])
    lost = [Unwritten(2, str(path), "'t' is longer than a cell's 32,767 characters")]
    assert run(log, path, tmp_path / "out.json") == lost
    assert run(log, path) == lost
    assert (numbers(path), numbers(tmp_path / "out.json")) == ([0, 2], [0, 1, 2])


def test_a_full_sheet_goes_on_in_the_next(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 4)
    run(Log(numbered(0, 7)), tmp_path / "out.xlsx")
    assert numbers(tmp_path / "out.xlsx") == list(range(7))
    assert "items 3" in caplog.text


@pytest.mark.parametrize("extension", [".csv", ".sqlite", ".parquet", ".xlsx"])
def test_a_table_with_no_columns_reports_its_items(tmp_path, extension):
    (lost,) = run(Log([{}]), tmp_path / f"out{extension}")
    assert lost.reason == "it has no fields"


def test_any_name_is_a_column_in_sqlite(tmp_path):
    path, odd = tmp_path / "out.sqlite", '"); DROP TABLE items; --'
    run(Log([{"Name": 1, "name": 2, odd: odd, "": 4}]), path)
    run(Log([{"name": 5}]), path)
    assert read(path) == [
        {"Name": 1, "name (2)": 2, odd: odd, "": 4},
        {"Name": None, "name (2)": 5, odd: None, "": None},
    ]


def test_sqlite_keeps_the_users_tables_and_rules(tmp_path):
    path = tmp_path / "out.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE mine AS SELECT 7;"
            "CREATE TABLE items (id INTEGER PRIMARY KEY, n UNIQUE ON CONFLICT ROLLBACK)"
        )
        with pytest.raises(UsageError, match="Another program"):
            run(Log(), path)
    too_wide = dict.fromkeys(map(str, range(2000)))
    lost = run(Log([{"n": 1}, {"n": 1}, too_wide, {"n": 2, "new": 3}]), path)
    assert [item.position for item in lost] == [2, 3]
    assert read(path) == [{"id": 1, "n": 1, "new": None}, {"id": 2, "n": 2, "new": 3}]
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT * FROM mine, pragma_journal_mode").fetchall() == [
            (7, "wal")
        ]


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.jsonl", '{"z": 0}', '{"z": 0}\n{"a":1,"b":"x\\ry"}\n'),
        ("a.json", "[ ]", '[\n{"a":1,"b":"x\\ry"}\n]\n'),
        ("a.json", "\ufeff[\n  [0]\n]\n\n", '\ufeff[\n  [0],\n{"a":1,"b":"x\\ry"}\n]\n'),
        ("a.csv", "b;a\n1,5;2", 'b;a\n1,5;2\n"x\ry";1\n'),
        ("a.csv", '\ufeffz,a\r\n"0","p\nq"\r\n', '\ufeffz,a,b\r\n"0","p\nq",\r\n,1,"x\ry"\r\n'),
        ("a.csv", ",a\n0,z\n", ',a,b\n0,z,\n,1,"x\ry"\n'),
        ("a.csv", '"p;q;r",a\n', '"p;q;r","a","b"\n,1,"x\ry"\n'),
    ],
)
@pytest.mark.parametrize("gzipped", [False, True])
def test_adding_follows_the_earlier_file(tmp_path, name, before, after, gzipped):
    pack, unpack = (gzip.compress, gzip.decompress) if gzipped else (bytes, bytes)
    path = tmp_path / (f"{name}.gz" if gzipped else name)
    path.write_bytes(pack(before.encode()))
    run(Log([{"a": 1, "b": "x\ry"}]), path)
    assert unpack(path.read_bytes()).decode() == after


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.jsonl", b'{"a":1}\n{"a"', "last line"),
        ("a.jsonl.gz", b'{"a":1}\n', "gzip"),
        ("a.csv.gz", gzip.compress(b"a\n1\n")[:-4], "gzip"),
        ("a.json", b'{"a":[1]}', "one JSON array"),
        ("a.csv", b"a\ncaf\xe9\n", "UTF-8"),
        ("a.csv", b'a\n"open\n', "quotes"),
        ("a.csv", b"a,b\n1,x,y\n", "row 2 has more cells"),
        ("a.sqlite", b"text" * 100, "not an SQLite"),
        ("a.parquet", b"PAR1", "written whole"),
        ("a.xlsx", b"PK", "written whole"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_added_to_is_refused(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{reason}.*-O"):
        run(Log(numbered(0, 1)), tmp_path / name)
    assert (tmp_path / name).read_bytes() == content


def test_the_manuals_own_format(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "outputs.md").read_text()
    example = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    log, path = Log([{"a": "<1>"}, {"a": "\0"}, {"a": 3}]), tmp_path / "out.xml"
    lost = run(log, path, tmp_path / "out.xml.gz", formats={".xml": example["Xml"]})
    assert [field.text for field in ElementTree.parse(path).iter("field")] == ["<1>", "3"]
    assert gzip.decompress((tmp_path / "out.xml.gz").read_bytes()) == path.read_bytes()
    assert [item.position for item in lost] == [2, 2]


def test_a_faulty_format_is_named(tmp_path):
    class Faulty(Format):
        def write(self, file, items):
            raise KeyError("price")

    with pytest.raises(CannotContinue, match="KeyError: 'price'"):
        run(Log(numbered(0, 1)), tmp_path / "out.x", formats={".x": Faulty})
    with pytest.raises(UsageError, match="subclass"):
        run(Log(), tmp_path / "out.x", formats={".x": dict})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("earlier", "added"),
    [
        ("UNIT PRICE,NAME\n7,chair\n", "5,lamp"),
        ("name, unit price\nchair,7\n", "lamp,5"),
        ("\n Name ;UnitPrice\nchair;7,50\n", "lamp;5"),
        ("NAME,name,unit price\nx,chair,7\n", ",lamp,5"),
    ],
)
def test_a_typed_header_matches_regardless_of_case_and_spaces(tmp_path, earlier, added):
    (path := tmp_path / "out.csv").write_text(earlier)
    run(Log([{"name": "lamp", "unit price": 5}]), path)
    assert path.read_text().splitlines()[1:] == [earlier.splitlines()[-1], added]


@pytest.mark.parametrize(
    ("earlier", "reason"),
    [
        ("sep=;\nname;price\nchair;7\n", "sep= line"),
        ("Prices\nname,price\nchair,7\n", "row 2 looks like the header, under a title row"),
        ("Prices,\nMonday,\n,\nname,price\nchair,7\n", "row 4 looks like the header"),
        ("Prices\nname;price\nchair;7\n", "row 2 looks like the header"),
        ("name,price\nchair,7,50\n", "decimal comma"),
    ],
)
def test_a_csv_in_which_data_would_be_misplaced_is_refused(tmp_path, earlier, reason):
    (path := tmp_path / "out.csv").write_text(earlier)
    with pytest.raises(UsageError, match=reason):
        run(Log([{"name": "lamp", "price": 5}]), path)
    assert path.read_text() == earlier


def test_our_own_file_of_one_column_is_not_taken_for_a_title(tmp_path):
    path, values = tmp_path / "out.csv", ["a;b", "c;d", "e\tf", "g,h"]
    for value in values:
        run(Log([{"tags": value}]), path)
    assert read(path) == [{"tags": value} for value in values]

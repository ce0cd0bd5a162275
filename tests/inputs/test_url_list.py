import datetime
import os
import re
import sys
from pathlib import Path

import pytest
import xlsxwriter

from crawler.errors import UsageError
from crawler.inputs import BadLine, UrlList, UrlRow

A, B = "https://a.example/1", "https://b.example/2"


@pytest.fixture
def read(tmp_path):
    def read(content, name="urls.txt", column=None):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(UrlList(str(path), column))

    return read


@pytest.mark.parametrize("name", ["urls.txt", "urls.csv"])
@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f"\ufeff{A}\r\n\r\n \xa0{B}\u200b \r\n",
        f"{A}\r{B}\r",
        "a.example/1\n//b.example/2\n",
        f"My list, for May\n\nURL\n{A}\n{B}\n",
        f"Shops\nChecked in May\n{A}\n{B}\n",
        f"# old, unused\n{A}  # first\n# {A}/gone\n{B}\n",
        f'"{A}"\n<{B}>\n',
        f"```\n{A}\n{B}\n```\n",
        f"url\n{A}\nurl\n{B}\n",
        f"url,,\n{A},,\n,,\n{B},,\n",
    ],
)
def test_lists_as_people_save_them(read, content, name):
    assert [(row.url, row.fields) for row in read(content, name)] == [(A, {}), (B, {})]


@pytest.mark.parametrize(
    ("name", "header", "urls"),
    [
        ("urls.txt", "", [f"{A}/@1,2", f"{B}/@3,4"]),
        ("urls.txt", "", [f"{A};id=1", f"{B}?to={A},{B}"]),
        ("urls.csv", "", [f"{A}/@1,2", B]),
        ("urls.csv", "url\n", [f"{A}/@1,2", f"{B}/@3,4"]),
    ],
)
def test_delimiters_inside_urls(read, name, header, urls):
    assert [row.url for row in read(header + "\n".join(urls), name)] == urls


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("title", ["", "sep=;\n", "Export, May\n\n", "Export~~\n~~\n"])
def test_tables(read, delimiter, title):
    table = f'{title}name~Link~file\n"x~\n""y"""~ {A} ~a.pdf\nz~b.example/2\n'
    rows = read(table.replace("~", delimiter))
    assert [(row.url, row.fields) for row in rows] == [
        (A, {"name": f'x{delimiter}\n"y"', "file": "a.pdf"}),
        (B, {"name": "z", "file": ""}),
    ]


def test_columns_without_a_name_of_their_own(read):
    assert read(f"{A},red\n{B},blue", "a.csv") == [
        UrlRow(1, A, {"2": "red"}),
        UrlRow(2, B, {"2": "blue"}),
    ]
    assert read(f"x,x,url\n1,2,{A}") == [UrlRow(2, A, {"x": "1", "x (2)": "2"})]


def test_two_url_columns_need_a_choice(read):
    table = f"page,image\n{A},{B}\n"
    with pytest.raises(UsageError, match=r"'page' and 'image'.*--url-column"):
        read(table)
    assert read(table, column="Image") == read(table, column="2") == [UrlRow(2, B, {"page": A})]
    with pytest.raises(UsageError, match="Did you mean 'image'"):
        read(table, column="imgae")


def test_a_bad_line_costs_no_other(read):
    lines = ["htp://typo.example", A, "not a url", "me@a.example", f"{A} {B}", "ftp://a.example", B]
    rows = read("\n".join(lines))
    assert [row.url for row in rows if isinstance(row, UrlRow)] == [A, B]
    assert [(row.line, row.text) for row in rows if isinstance(row, BadLine)] == [
        (number, lines[number - 1]) for number in (1, 3, 4, 5, 6)
    ]


def test_a_bad_row_costs_no_other(read):
    rows = read(f'url,name\n,none\n{A},"open\n{A},"fine"\n{A}/1,2,cut\n{B},last\n')
    assert [(row.line, getattr(row, "reason", None)) for row in rows] == [
        (2, "no URL"),
        (3, "a quote is not closed"),
        (4, None),
        (5, "more cells than the header has"),
        (6, None),
    ]


def test_a_bad_byte_far_down_is_a_bad_line(read):
    *_, bad, last = read(f"{A}\n".encode() * 200 + b"a.example/caf\xe9\n" + B.encode())
    assert (bad, last.url) == (BadLine(201, "a.example/caf\ufffd", "not UTF-8 text"), B)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b" \n\n", "is empty"),
        ("a.csv", b"name,url\n", "no URL"),
        ("a.txt", A.encode("utf-16"), "not UTF-8"),
        ("a.xlsx", A.encode(), "not an .xlsx"),
    ],
)
def test_a_wrong_file_is_refused_at_once(tmp_path, name, content, message):
    with pytest.raises(UsageError, match="No such file"):
        UrlList(str(tmp_path / name))
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        UrlList(str(tmp_path / name))


def test_a_pipe_gives_each_url_as_it_arrives(monkeypatch):
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # Reading ahead would then fail the test, not hang it.
    with open(reader) as stdin, open(writer, "w", buffering=1) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        pipe.write(f"name,url\nfirst,{A}\n")
        rows = iter(UrlList("-"))
        assert next(rows) == UrlRow(2, A, {"name": "first"})
        pipe.write(f"second,{B}\n")
        assert next(rows) == UrlRow(3, B, {"name": "second"})


def test_a_workbook(tmp_path, caplog):
    path = str(tmp_path / "urls.xlsx")
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        workbook.add_worksheet("Cover").write("A1", "Read me")
        sheet = workbook.add_worksheet("Shops")
        sheet.write("B1", "Our shops")
        sheet.write_row("B3", ["id", "page", "seen"])
        sheet.write_row("B4", [7, "a.example/1", datetime.date(2026, 3, 1)])
        sheet.write_url("C5", B + "#top", string="Shop B")
        sheet.write("C6", "closed")
    assert list(UrlList(path)) == [
        UrlRow(4, A, {"id": "7", "seen": "2026-03-01"}),
        UrlRow(5, B + "#top", {"id": "", "seen": ""}),
        BadLine(6, "closed", "not an http or https URL"),
    ]
    assert "'Shops'" in caplog.text


def test_the_manuals_example(read):
    page = (Path(__file__).parents[2] / "docs" / "url-lists.md").read_text()
    table = re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1]
    assert read(table) == [UrlRow(2, "https://shop.example/a", {"sku": "A-1", "price": "19,90"})]

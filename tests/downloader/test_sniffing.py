from pathlib import PurePath

import pytest

from crawler.downloader.sniffing import is_page_in_place_of


@pytest.mark.parametrize(
    ("name", "start", "is_page"),
    [
        ("a.png", b"<!doctype html><p>No such file", True),
        ("A.PDF", b"\xef\xbb\xbf\r\n <HTML lang=en>", True),
        ("a.csv", b'<?xml version="1.0"?>\n<!-- a > b -->\n<!DOCTYPE html PUBLIC', True),
        ("a.zip", b"<br />\n<b>Warning</b>: fopen() failed", True),
        ("a.pdf", b"<title>Error", True),
        ("a.pdf", b"<!-- a long comment", True),
        ("a.svg", b"<!DOCTYPE html>", True),
        ("a.png", b"\x89PNG\r\n<html>", False),
        ("a.svg", b'<?xml version="1.0"?><!DOCTYPE svg><svg><script>', False),
        ("a.xml", b"<header><html>", False),
        ("a.xml", b"<!-- a --><feed><!-- b --><div>", False),
        ("a.xls", b"<html><table>", False),  # as many shops export them, and Excel reads
        ("a.html", b"<html>", False),
        ("Node.js", b"<html>", False),
        ("about", b"<html>", False),
    ],
)
def test_what_is_a_page_in_place_of_a_file(name, start, is_page):
    assert is_page_in_place_of(PurePath(name), start) is is_page

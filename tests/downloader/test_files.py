import asyncio
import gzip
import hashlib
import threading
import time
from pathlib import PurePosixPath

import pytest

from crawler import CannotContinue, Failure, Request, Spider
from crawler.downloader import FileStore
from tests.site import Hangup, reply, until


def saving(*pairs):
    class Saver(Spider):
        def start(self):
            return (Request(url, self.saved, save_to=name) for url, name in pairs)

        def saved(self, response):
            file = response.file
            yield {"path": str(file.path), "size": file.size, "sha256": file.sha256}

    return Saver


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file())
    kept = (p for p in files if p.parent.name != ".sources" or p.suffix == ".part")
    return {str(path.relative_to(folder)): path.read_bytes() for path in kept}


def save(files, name, url="http://a.example/", error=None):
    async def body():
        yield url.encode()
        if error:
            raise error

    return asyncio.run(files.save(files.name(name, url), url, body()))


def test_the_callback_gets_path_and_checksum(serve, crawl, project):
    data = bytes(range(256)) * 4000
    site = serve({"/a": reply(gzip.compress(data), content_encoding="gzip")})
    crawled = crawl(spider=saving((site / "a", "x/a.bin")), domains={"default": {"max_size": 100}})
    path, digest = project.root / "files/x/a.bin", hashlib.sha256(data).hexdigest()
    assert crawled.items == [{"path": str(path), "size": len(data), "sha256": digest}]
    assert path.read_bytes() == data


def test_the_time_limit_is_on_stalls(serve, crawl, project):
    over = threading.Event()

    def slow(visit):
        yield reply(content_length=15)
        for _ in range(15):
            time.sleep(0.1)
            yield b"x"

    def stalled(visit):
        yield reply("x", content_length=2)
        over.wait(60)

    site = serve({"/slow": slow, "/stalled": stalled})
    spider = saving((site / "slow", "slow"), (site / "stalled", "stalled"))
    crawled = crawl(spider=spider, domains={"default": {"timeout": 1.2, "retries": 0}})
    over.set()
    assert crawled.causes() == {"timed out": 1}
    assert contents(project.root / "files") == {"slow": b"x" * 15}


def test_a_cut_file_is_fetched_again_and_a_large_one_is_not_kept(serve, crawl, project):
    site = serve({"/cut": [Hangup(reply("wh", content_length=5)), "whole"], "/large": "x" * 11})
    spider = saving((site / "cut", "cut"), (site / "large", "large"))
    crawled = crawl(spider=spider, domains={"default": {"max_file_size": 10}})
    assert crawled.causes() == {"larger than max_file_size": 1}
    assert contents(project.root / "files") == {"cut": b"whole"}


def test_a_kill_leaves_no_half_file(serve, project):
    killed = threading.Event()

    def half(visit):
        yield reply("x" * 500_000, content_length=1_000_000)
        killed.wait(60)

    site, folder = serve({"/": [half, "whole"]}), project.root / "files"
    project.spider(body=f"def start(self): yield Request({site.url!r}, save_to='a')")
    process = project.start_crawl()
    until(lambda: any(contents(folder).values()))
    process.kill()
    process.wait()
    killed.set()
    assert not (folder / "a").exists()
    assert project.crawl().code == 0
    assert (folder / "a").read_bytes() == b"whole"


@pytest.mark.parametrize("name", ["../a", "a/../../b", "/tmp/a", "..\\a", "."])
def test_a_name_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(Failure, match="leaves the `files` folder"):
        FileStore(tmp_path).name(name, "http://a.example/")


@pytest.mark.parametrize(
    ("save_to", "path", "name"),
    [
        ("in/", "/a/caf%C3%A9.pdf?x=1", "in/café.pdf"),
        ("in/", "/..%2F..%2Fa", "in/_.._a"),
        ("in/", "/a/", "in/index"),
        (".sources/.a\0\n", "/", "_sources/_a__"),
        ("é" * 300 + ".pdf", "/", "é" * 80 + ".pdf"),
    ],
    ids=range(5),
)
def test_names_are_made_safe(tmp_path, save_to, path, name):
    assert FileStore(tmp_path).name(save_to, f"http://a.example{path}") == PurePosixPath(name)


def test_no_file_is_overwritten_but_by_its_own_url(tmp_path):
    (tmp_path / "mine").write_bytes(b"mine")
    wishes = [("a", "1"), ("a", "2"), ("A", "3"), ("mine", "4"), ("a", "1"), ("a", "2")]
    for name, page in wishes:
        save(FileStore(tmp_path), name, f"http://a.example/{page}")
    endings = sorted(data.rpartition(b"/")[2] for data in contents(tmp_path).values())
    assert endings == [b"1", b"2", b"3", b"4", b"mine"]


@pytest.mark.parametrize("name", ["file/below", "long/" * 1000], ids=["below a file", "too long"])
def test_an_impossible_name_costs_only_its_request(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(Failure, match="no file can have that name"):
        save(FileStore(tmp_path), name)


def test_a_folder_that_cannot_be_written_stops_the_crawl(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CannotContinue, match="Cannot write in"):
        save(FileStore(tmp_path / "file"), "a")


def test_a_network_error_is_not_taken_for_the_disk(tmp_path):
    with pytest.raises(ConnectionResetError):
        save(FileStore(tmp_path), "a", error=ConnectionResetError())
    assert contents(tmp_path) == {}

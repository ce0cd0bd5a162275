"""What becomes of a file over the life of a job."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from crawler.errors import CannotContinue, UsageError
from crawler.outputs import Format, Outputs, Target, check, targets
from tests.outputs.support import ADDABLE, ALL, Log, numbered, numbers, read, run

MECHANISMS = [".jsonl", ".csv"]


@pytest.mark.parametrize("extension", ALL)
def test_a_job_replaces_once_and_then_adds(tmp_path, extension):
    path = tmp_path / f"out{extension}"
    path.write_text("anything")
    log = Log(numbered(0, 4))
    run(log, path, replace=True, finished=False)
    assert numbers(path) == list(range(4))
    log.add(numbered(4, 8))
    run(log, path, replace=True)
    run(log, path)
    assert numbers(path) == list(range(8))


@pytest.mark.parametrize("extension", ADDABLE)
def test_a_second_job_adds(tmp_path, extension):
    path = tmp_path / "new" / "folder" / f"out{extension}"
    for items in ([], numbered(0, 4), numbered(4, 6)):
        run(Log(items), path)
    assert numbers(path) == list(range(6))


@pytest.mark.parametrize("extension", ALL)
def test_no_items(tmp_path, extension):
    path, log = tmp_path / f"out{extension}", Log()
    run(log, path, finished=False)
    assert list(tmp_path.iterdir()) == []
    run(log, path)
    assert path.exists() and read(path) == []
    log.add(numbered(0, 1))
    run(log, path)
    run(Log(), path, replace=True)
    assert numbers(path) == [0]


@pytest.mark.parametrize("extension", MECHANISMS)
def test_an_output_added_later_gets_everything(tmp_path, extension):
    log = Log(numbered(0, 4))
    run(log, tmp_path / "first.jsonl")
    run(log, tmp_path / "first.jsonl", tmp_path / f"second{extension}")
    assert numbers(tmp_path / "first.jsonl") == numbers(tmp_path / f"second{extension}")


@pytest.mark.parametrize("extension", MECHANISMS)
@pytest.mark.parametrize("while_running", [False, True])
def test_a_moved_file_is_written_again(tmp_path, caplog, extension, while_running):
    path, moved = tmp_path / f"out{extension}", tmp_path / f"moved{extension}"
    log = Log(numbered(0, 4))
    run(log, path)

    async def move(outputs=None):
        path.rename(moved)
        log.add(numbered(4, 6))

    if not while_running:
        asyncio.run(move())
    run(log, path, during=move if while_running else None)
    assert (numbers(path), numbers(moved)) == (list(range(6)), list(range(4)))
    assert caplog.text.count("writing it again whole") == 1


@pytest.mark.parametrize("extension", MECHANISMS)
def test_a_moved_project_repeats_nothing(tmp_path, extension):
    log = Log(numbered(0, 4))
    run(log, tmp_path / "old" / f"out{extension}")
    (tmp_path / "old").rename(tmp_path / "new")
    log.add(numbered(4, 6))
    run(log, tmp_path / "new" / f"out{extension}")
    assert numbers(tmp_path / "new" / f"out{extension}") == list(range(6))


@pytest.mark.parametrize("extension", MECHANISMS)
def test_an_edited_file_is_refused(tmp_path, extension):
    path, log = tmp_path / f"out{extension}", Log(numbered(0, 4))
    run(log, path)

    async def edit(outputs):
        path.write_bytes(path.read_bytes().replace(b"2", b"7"))
        os.utime(path, (0, 0))  # A coarse clock may not have ticked since the last write.
        log.add(numbered(4, 6))

    with pytest.raises(CannotContinue, match="has changed"):
        run(log, path, during=edit)
    with pytest.raises(UsageError, match="has changed"):
        run(log, path)
    assert numbers(path) == [0, 1, 7, 3]
    run(log, path, replace=True)
    assert numbers(path) == list(range(6))


def test_an_edit_during_the_build_is_not_overwritten(tmp_path):
    path = tmp_path / "out.x"

    class Slow(Format):
        def write(self, file, items):
            path.write_text("mine")

    with pytest.raises(CannotContinue, match="Another program changed"):
        run(Log(numbered(0, 1)), path, formats={".x": Slow})
    assert path.read_text() == "mine"


@pytest.mark.parametrize("extension", MECHANISMS)
def test_a_deleted_folder_is_made_again(tmp_path, extension):
    path = tmp_path / "output" / f"out{extension}"

    async def delete(outputs):
        shutil.rmtree(path.parent)

    run(Log(numbered(0, 4)), path, during=delete)
    assert numbers(path) == list(range(4))


def test_jobs_may_take_turns_at_one_jsonl(tmp_path):
    path, log = tmp_path / "out.jsonl", Log(numbered(0, 2))
    run(log, path)
    run(Log(numbered(10, 11)), path)
    log.add(numbered(2, 3))
    run(log, path)
    assert numbers(path) == [0, 1, 10, 2]


@pytest.mark.parametrize("extension", MECHANISMS)
def test_two_crawls_cannot_share_a_file(tmp_path, extension):
    path = tmp_path / f"out{extension}"

    async def second_crawl(outputs):
        with pytest.raises(UsageError, match="Another crawl"):
            await Outputs([Target(str(tmp_path / "free.json")), Target(str(path))], Log()).open()

    run(Log(numbered(0, 1)), path, during=second_crawl)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", MECHANISMS)
def test_links_and_permissions_stay(tmp_path, extension):
    real, link = tmp_path / f"real{extension}", tmp_path / f"link{extension}"
    real.touch(0o600)
    link.symlink_to(real)
    run(Log(numbered(0, 1)), link, replace=True)
    assert (numbers(real), link.is_symlink(), real.stat().st_mode & 0o777) == ([0], True, 0o600)


def test_catching_up_can_be_cancelled_at_any_point(tmp_path):
    path, log = tmp_path / "out.jsonl", Log()

    async def crawl(outputs):
        for turns in range(30):
            log.add(numbered(turns * 5, turns * 5 + 5))
            task = asyncio.create_task(outputs.catch_up())
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()

    run(log, path, during=crawl)
    assert numbers(path) == list(range(150))


def test_without_streams_the_position_is_the_end_of_the_log(tmp_path):
    async def look(outputs):
        assert outputs.position == 7

    run(Log(numbered(0, 7)), tmp_path / "out.csv", during=look)


def test_standard_output_goes_on_where_it_stopped(capfd):
    log = Log(numbered(0, 1))
    run(log, "-", finished=False)
    log.add(numbered(1, 2))
    run(log, "-")
    assert capfd.readouterr().out == '{"n":0}\n{"n":1}\n'


def test_a_closed_pipe_stops_the_crawl(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, pytest.raises(CannotContinue, match="has closed it"):
        monkeypatch.setattr(sys, "stdout", pipe)
        run(Log(numbered(0, 2)), "-", tmp_path / "out.csv")
    assert numbers(tmp_path / "out.csv") == [0, 1]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jsonll"], "Did you mean '.jsonl'"),
        (["items"], "known format"),
        (["a.xlsx.gz"], "cannot be gzipped"),
        (["folder"], "is a folder"),
        (["file/a.csv"], "is not a folder"),
        (["a.csv", "folder/../a.csv"], "named twice"),
        (["a.parquet"], r"pip install '\.\[parquet\]'"),
    ],
)
def test_wrong_targets_are_refused_before_anything_is_made(tmp_path, monkeypatch, names, message):
    monkeypatch.setattr(targets, "find_spec", lambda name: None)
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=message):
        check([Target(str(tmp_path / name)) for name in ["new/ok.csv", *names]], {})
    assert not (tmp_path / "new").exists()


def test_an_unwritable_folder_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write anywhere.
    with pytest.raises(UsageError, match="no permission"):
        check([Target(str(tmp_path / "a.csv"))], {})


def test_json_lines_loads_no_other_format():
    code = (
        "import sys, crawler.outputs; "
        "print([m for m in sys.modules if m.startswith(('pyarrow', 'xlsxwriter', "
        "'crawler.outputs.formats.'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"

"""A job is frozen at each of its steps, as a kill or a power cut would leave it, and resumed."""

import errno
import os
import random
import resource
import stat

import pytest

from crawler.errors import CannotContinue, UsageError
from crawler.outputs import streaming
from tests.outputs.support import ALL, Log, numbered, numbers, run


class Recorder(Log):
    """Notes, around each step, what is in the folder and what of that is sure to be on disk."""

    def __init__(self, folder, monkeypatch):
        super().__init__()
        self.folder = folder
        self.states = []
        self.synced_names = self.names()
        self.synced_bytes = {node: self.content(name) for name, node in self.names().items()}
        replace = os.replace

        def rename(source, destination):
            self.note()
            replace(source, destination)
            self.note()

        monkeypatch.setattr(os, "fsync", self.fsync)
        monkeypatch.setattr(os, "replace", rename)

    def names(self):
        return {path.name: path.stat().st_ino for path in self.folder.iterdir()}

    def content(self, name):
        return (self.folder / name).read_bytes()

    def fsync(self, descriptor):
        self.note()
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self.synced_names = self.names()
        else:
            name = next(name for name, node in self.names().items() if node == status.st_ino)
            self.synced_bytes[status.st_ino] = self.content(name)
        self.note()

    async def save_checkpoint(self, name, checkpoint):
        await super().save_checkpoint(name, checkpoint)
        self.note()

    def note(self):
        rng = random.Random(len(self.states))
        now = {node: self.content(name) for name, node in self.names().items()}
        killed = {name: now[node] for name, node in self.names().items()}

        def surviving(node):
            sure = self.synced_bytes.get(node, b"")
            latest = now.get(node, sure)
            if not latest.startswith(sure):
                return sure
            torn = latest[: rng.randint(len(sure), len(latest))]
            return rng.choice([torn, torn.ljust(len(latest), b"\0")])

        cuts = [
            {name: surviving(node) for name, node in names.items()}
            for names in (self.synced_names, self.names())
        ]
        for files in (killed, *cuts):
            state = (files, dict(self.checkpoints), list(self.items))
            if state not in self.states:
                self.states.append(state)


@pytest.mark.parametrize("extension", [".jsonl", ".jsonl.gz", ".json", ".csv", ".sqlite"])
@pytest.mark.parametrize("start", ["new", "add", "replace"])
def test_each_item_once_after_a_crash_at_any_step(tmp_path, monkeypatch, extension, start):
    monkeypatch.setattr(streaming, "BYTES_BETWEEN_CHECKPOINTS", 90)
    path, replace = tmp_path / f"out{extension}", start == "replace"
    if start != "new":
        run(Log(numbered(-2, 0)), path)
    with monkeypatch.context() as recording:
        log = Recorder(tmp_path, recording)

        async def crawl(outputs):
            for _ in range(3):
                log.add(numbered(len(log.items), len(log.items) + 4))
                await outputs.catch_up()
                log.note()

        run(log, path, replace=replace, finished=False, during=crawl)
        run(log, path, replace=replace, during=crawl)

    assert len(log.states) > 10
    for files, checkpoints, items in log.states:
        for leftover in tmp_path.iterdir():
            leftover.unlink()
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        resumed = Log(numbered(0, len(items) + 2), batch=5)
        resumed.checkpoints = checkpoints
        run(resumed, path, replace=replace)
        assert numbers(path) == list(range(-2 if start == "add" else 0, len(items) + 2))
        assert list(tmp_path.iterdir()) == [path]


def killed_while_writing(path):
    log, checkpoints = Log(numbered(0, 9)), {}

    async def freeze(outputs):
        checkpoints.update(log.checkpoints)

    run(log, path, during=freeze)
    log.checkpoints = checkpoints
    return log


def test_a_hole_that_a_power_cut_left_is_filled(tmp_path):
    path = tmp_path / "out.jsonl"
    log = killed_while_writing(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:10] + bytes(20) + whole[30:])
    run(log, path)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("extension", [".jsonl", ".jsonl.gz"])
def test_what_another_wrote_after_a_crash_is_not_cut_off(tmp_path, extension):
    path = tmp_path / f"out{extension}"
    log = killed_while_writing(path)
    run(Log(numbered(100, 101)), path)
    with pytest.raises(UsageError, match="has changed"):
        run(log, path)
    assert numbers(path) == [*range(9), 100]


@pytest.mark.parametrize("extension", ALL)
def test_a_disk_that_fills_stops_the_crawl_and_it_resumes_whole(tmp_path, extension):
    path, rng = tmp_path / f"out{extension}", random.Random(1)
    log = Log([{"n": 0, "text": "first"}], batch=20)
    run(log, path, finished=False)
    log.add({"n": n, "text": rng.randbytes(200).hex()} for n in range(1, 200))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(CannotContinue, match=f"Cannot write {path}"):
            run(log, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path]
    assert numbers(path)[0] == 0
    run(log, path)
    assert numbers(path) == list(range(200))


def test_one_failing_output_does_not_cost_the_others(tmp_path, monkeypatch):
    replace = os.replace

    def full_for_csv(source, destination):
        if destination.suffix == ".csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", full_for_csv)
    with pytest.raises(CannotContinue, match=r"a\.csv: No space left"):
        run(Log(numbered(0, 2)), tmp_path / "a.csv", tmp_path / "b.json")
    assert numbers(tmp_path / "b.json") == [0, 1]


def test_catching_up_neither_syncs_nor_saves_each_time(tmp_path, monkeypatch):
    log, steps = Log(numbered(0, 1)), []

    async def crawl(outputs):
        checkpoints = dict(log.checkpoints)
        monkeypatch.setattr(os, "fsync", steps.append)
        for n in range(1, 20):
            log.add([{"n": n}])
            await outputs.catch_up()
        assert (steps, log.checkpoints, outputs.position) == ([], checkpoints, 20)

    run(log, tmp_path / "out.jsonl", during=crawl)

"""Which job a command means."""

import time

import pytest

from crawler import UsageError
from crawler.jobs import JobOptions
from crawler.jobs.folder import JobFolder
from crawler.jobs.job import STALE
from crawler.store.metadata import Key


@pytest.fixture
def jobs(tmp_path):
    return JobFolder(tmp_path, "shop", durable=False)


def visit(jobs, finish=False, touched=None, **choice):
    """Open the job that the choice means, and say whether it was new."""
    job = jobs.for_crawl(JobOptions(**choice))
    with job.held:
        job.store.put(Key("finished"), finish)
        job.store.share({("job", "touched"): str(touched or time.time())})
    return job.is_new


def test_an_unfinished_job_resumes_and_a_finished_one_is_followed_by_another(jobs):
    assert [visit(jobs), visit(jobs), visit(jobs, finish=True), visit(jobs)] == [
        True,
        False,
        False,
        True,
    ]
    assert visit(jobs, resume=False)


def test_arguments_tell_jobs_apart_and_passwords_are_not_kept(jobs, tmp_path):
    assert [visit(jobs, arguments={"page": n, "password": "s3cret"}) for n in "121"] == [
        True,
        True,
        False,
    ]
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("job.*"))


@pytest.mark.parametrize(
    ("before", "now", "reason"),
    [
        ({"fingerprint": "a"}, {"fingerprint": "b"}, "changed"),
        ({"touched": time.time() - STALE - 1}, {}, "12 hours"),
        ({}, {"holds_results": "closed()"}, "in memory"),
    ],
)
def test_where_resuming_is_not_plainly_safe_the_user_decides(jobs, before, now, reason):
    visit(jobs, **before)
    with pytest.raises(UsageError, match=f"{reason}.*--resume.*--fresh"):
        visit(jobs, **now)
    assert not visit(
        jobs, **now, touched=before.get("touched"), ask=lambda question: reason in question
    )
    assert visit(jobs, **now, ask=lambda question: False)


def test_an_id_means_one_job_even_after_it_is_pruned(jobs):
    assert [visit(jobs, id="a/b", finish=True), visit(jobs, id="a/b", finish=True)] == [True, False]
    with pytest.raises(UsageError, match="other -a values"):
        visit(jobs, id="a/b", arguments={"page": "2"})
    jobs.prune(0)
    assert jobs.for_crawl(JobOptions(id="a/b")) is None
    assert visit(jobs, id="a/b", resume=False)


def test_only_finished_jobs_are_pruned(jobs, tmp_path):
    visit(jobs, arguments={"unfinished": "1"})
    for _ in range(4):
        visit(jobs, finish=True)
    jobs.prune(2)
    assert len(list(tmp_path.rglob("job.sqlite"))) == 3
    assert not visit(jobs, arguments={"unfinished": "1"})


def test_a_job_is_its_owners_alone(jobs, tmp_path):
    with jobs.for_crawl(JobOptions()).held:
        modes = {path.stat().st_mode & 0o777 for path in tmp_path.rglob("job.sqlite*")}
    assert modes == {0o600} and (tmp_path / ".crawler").stat().st_mode & 0o777 == 0o700


def test_a_later_format_is_refused(jobs):
    job = jobs.for_crawl(JobOptions())
    with job.held:
        job.store.put(Key("format"), 99)
    with pytest.raises(UsageError, match="format 99"):
        jobs.for_crawl(JobOptions())

"""Where jobs are kept, which one a command means, and whether it is safe to go on with it."""

from pathlib import Path

from crawler.errors import UsageError, needs_extra
from crawler.jobs.folder import JobFolder
from crawler.jobs.job import Job, JobOptions, Jobs, secret_arguments

__all__ = ["Job", "JobOptions", "Jobs", "jobs_of", "secret_arguments"]


def jobs_of(root: Path, spider: str, store: str | None) -> Jobs:
    if store is None:
        return JobFolder(root, spider)
    if not store.startswith(("postgresql://", "postgres://")):
        raise UsageError("--store takes postgresql://user:password@host/database.")
    try:
        from crawler.jobs.shared import SharedJobs
    except ImportError:
        raise UsageError(f"--store {needs_extra('postgres')}") from None
    return SharedJobs(store, spider, root)

"""Runs the user's last code: the pipelines' close_spider() and the spider's closed()."""

import contextlib
import logging
from functools import partial

from crawler import usercode
from crawler.pipelines import Pipelines
from crawler.spiders.base import Spider
from crawler.supervisor import Method, Supervisor
from crawler.threads import ThreadPool

logger = logging.getLogger("crawler")


async def close_users_code(
    spider: Spider, pipelines: Pipelines, supervisor: Supervisor, reason: str | None
) -> list[str]:
    """Close both, and return the faults. Without a reason nothing began: closed() is left out."""
    failures = await pipelines.close()
    if reason and (closed := getattr(spider, "closed", None)):
        try:
            with contextlib.closing(ThreadPool(1, "closing")) as thread:
                await supervisor.call_either(Method("closed()"), partial(closed, reason), thread)
        except BaseException as error:
            usercode.raise_if_interrupted(error)
            failures.append(usercode.failure_from(error))
    for failure in failures:
        logger.error("While closing: %s\n%s", failure.cause, failure.detail.rstrip())
    return [f"{failure.cause} while closing" for failure in failures]

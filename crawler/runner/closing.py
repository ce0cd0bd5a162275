"""Runs the user's last code: the pipelines' close_spider() and the spider's closed()."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from crawler import usercode
from crawler.errors import Failure
from crawler.pipelines import Pipelines
from crawler.spiders.base import Spider
from crawler.threads import ThreadPool

logger = logging.getLogger("crawler")


async def close_users_code(
    spider: Spider, pipelines: Pipelines, reason: str | None, seconds: float | None = None
) -> list[str]:
    """Close both, and return the faults. Without a reason nothing began: closed() is left out."""
    failures: list[Failure] = []
    try:
        async with asyncio.timeout(seconds):
            failures += await pipelines.close()
            if reason and (closed := getattr(spider, "closed", None)):
                try:
                    await _call(closed, reason)
                except BaseException as error:
                    usercode.raise_if_interrupted(error)
                    failures.append(usercode.failure_from(error))
    except TimeoutError:
        logger.warning("The pipelines or closed() did not finish in time.")
    for failure in failures:
        logger.error("While closing: %s\n%s", failure.cause, failure.detail.rstrip())
    return [f"{failure.cause} while closing" for failure in failures]


async def _call(function: Callable[..., Any], *arguments: Any) -> None:
    if inspect.iscoroutinefunction(function):
        await function(*arguments)
    else:
        with contextlib.closing(ThreadPool(1, "closing")) as thread:
            await thread.run(partial(function, *arguments))

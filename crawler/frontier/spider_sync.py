"""Saves the spider's cookies and stats, and brings in the cookies of other workers."""

import time
from collections import Counter

from crawler.spiders.base import Spider
from crawler.store.batch import CommitResult, WriteBatch
from crawler.store.shared_state import Shared

_LONGEST_NAME = 2000  # of a cookie with its path; PostgreSQL cannot index much more


class SpiderSync:
    """`sent_stats` has the stats as far as the store has them, and is kept up to date."""

    def __init__(self, spider: Spider, sent_stats: Counter[str]) -> None:
        self._spider, self._sent_stats = spider, sent_stats

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        for name, cookie in self._spider.cookies.take_changes().items():
            if len(name) <= _LONGEST_NAME:
                batch.shared[Shared.COOKIE, name] = cookie
        if full:
            batch.shared[Shared.JOB, "touched"] = str(time.time())
            for name, value in dict(self._spider.stats).items():
                if isinstance(value, int):
                    batch.counts["stat", str(name)[:200]] += value - self._sent_stats[name]
                    self._sent_stats[name] = value

    def apply(self, result: CommitResult, now: float) -> None:
        for kind, name, value in result.shared:
            if kind == Shared.COOKIE:
                self._spider.cookies.restore(name, value)

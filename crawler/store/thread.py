"""The one thread on which a crawl uses its store."""

import contextlib
from collections.abc import Callable
from functools import partial

from crawler.store.database import LeaseLost
from crawler.threads import ThreadPool


class StoreThread(ThreadPool):
    def __init__(self) -> None:
        super().__init__(1, "store")

    async def insist[**P, T](self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a step that is safe to repeat, until no lost connection has cut it short."""
        while True:
            with contextlib.suppress(LeaseLost):
                return await self.run(partial(step, *args, **kwargs))

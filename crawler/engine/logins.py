"""Runs the spider's login(). With several workers one does it, and the others take its result."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from crawler import usercode
from crawler.downloader import NamedHosts
from crawler.errors import CannotContinue
from crawler.http import urls
from crawler.http.request import Request, current_fetch
from crawler.http.response import Response
from crawler.middleware import Fetch
from crawler.scheduler import Purpose
from crawler.spiders.base import Spider
from crawler.store.ledger import Ledger
from crawler.store.shared_state import Shared
from crawler.store.worker import Worker
from crawler.threads import Pool


@dataclass
class Logins:
    spider: Spider
    fetch: Fetch
    hosts: NamedHosts
    ledger: Ledger
    worker: Worker | None  # None where there is only one, so that nothing need be stored
    thread: Pool

    async def renew(self, stale: int) -> tuple[int, Mapping[str, str]]:
        while self.worker and (
            login := await self.thread.run(partial(self.worker.claim_login, stale))
        ):
            if login["number"] > stale:
                await self.ledger.commit()  # which also brings that login's cookies
                return login["number"], login["headers"]
            await asyncio.sleep(0.1)
        headers = await self._log_in()
        if self.worker:
            self.ledger.note(
                Shared.LOGIN, "", json.dumps({"number": stale + 1, "headers": headers})
            )
        await self.ledger.commit()
        return stale + 1, headers

    async def _log_in(self) -> dict[str, str]:
        current_fetch.set(self._fetch)
        try:
            headers = await self.spider.login()  # type: ignore[attr-defined]
        except Exception as error:
            reason = self.spider.settings.redact(usercode.one_line(error))
            raise CannotContinue(f"login() failed. {reason}") from error
        if not isinstance(headers, Mapping | None):
            kind = type(headers).__name__
            raise CannotContinue(
                f"login() returned a {kind}. Return a dict of headers, or nothing."
            )
        # A token that was read from a file ends in a line break.
        return {name: _text(value).strip() for name, value in (headers or {}).items()}

    async def _fetch(self, request: Request) -> Response:
        self.hosts.add(host := urls.host(request.url))
        self.ledger.name_host(request.url, self.spider.settings.domain_of(host))
        return await self.fetch(request, Purpose.LOGIN)


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)

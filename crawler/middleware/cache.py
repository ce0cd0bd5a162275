"""`--cache`: answers are kept and replayed, so that editing a selector costs the site nothing."""

import hashlib
import json
from functools import partial
from pathlib import Path

from isal import isal_zlib

from crawler.errors import Retry, UsageError
from crawler.http import headers
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.scheduler import Attempt, Purpose
from crawler.store.ledger import Ledger
from crawler.store.serializer import key_of
from crawler.store.sqlite import Sqlite
from crawler.threads import Pool

FORMAT = 1


class Cache:
    def __init__(self, path: Path, ledger: Ledger) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = Sqlite(path, durable=False)
        if self._database.cursor("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise UsageError(f"{path} was written by a later crawler. Upgrade, or delete it.")
        self._database.execute(f"PRAGMA user_version = {FORMAT}")
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS answers "
            "(key BLOB PRIMARY KEY, status INTEGER, headers TEXT, deflated BLOB)"
        )
        self._thread, self._ledger = Pool(1, "cache"), ledger

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        request, purpose = attempt.request, attempt.ticket.purpose
        if request.save_to or purpose in (Purpose.LOGIN, Purpose.MIDDLEWARE, Purpose.PROBE):
            return await call_next(attempt)
        key = attempt.cache_key = _key(attempt)
        first_try = not (attempt.ticket.failures or attempt.ticket.refusals)
        if first_try and (response := await self._thread.run(partial(self._read, key, request))):
            self._ledger.tally("from the cache")
            return response
        response = await call_next(attempt)
        if response.status < 400 or (purpose is Purpose.ROBOTS and response.status == 404):
            await self._thread.run(partial(self._write, key, response))
        return response

    async def forget_rejected(self, call_next: Next, attempt: Attempt) -> Response:
        """A second middleware, around the callback: only that can tell a captcha from a page."""
        try:
            return await call_next(attempt)
        except Retry:
            forget = "DELETE FROM answers WHERE key = ?"
            await self._thread.run(partial(self._database.execute, forget, attempt.cache_key))
            raise

    async def close(self) -> None:
        await self._thread.run(self._database.close)
        self._thread.close()

    def _read(self, key: bytes, request: Request) -> Response | None:
        query = "SELECT status, headers, deflated FROM answers WHERE key = ?"
        if not (row := self._database.cursor(query, key).fetchone()):
            return None
        kept = headers.from_storable(json.loads(row[1]))
        return Response(request.url, row[0], kept, row[2], request, coding="deflate")

    def _write(self, key: bytes, response: Response) -> None:
        kept = json.dumps(headers.to_storable(response.headers))
        row = key, response.status, kept, isal_zlib.compress(response.body, 1)
        self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", *row)


def _key(attempt: Attempt) -> bytes:
    # A page that redirects to itself to set a cookie is another answer the second time.
    visit = attempt.ticket.history.count(attempt.request.url)
    return hashlib.blake2b(f"{key_of(attempt.request)} {visit}".encode(), digest_size=16).digest()

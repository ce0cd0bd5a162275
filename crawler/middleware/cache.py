"""`--cache`: responses are kept and replayed, so that editing a selector costs the site nothing."""

import hashlib
import json
from functools import partial
from pathlib import Path

from isal import isal_zlib

from crawler import outcomes
from crawler.errors import UsageError
from crawler.events import AttemptEnded
from crawler.frontier import Attempt, purposes
from crawler.http import headers
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.store.serializer import key_of
from crawler.store.sqlite import Sqlite
from crawler.threads import ThreadPool

FORMAT = 1


class Cache:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = Sqlite(path, durable=False)
        if self._database.cursor("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise UsageError(f"{path} was written by a later crawler. Upgrade, or delete it.")
        self._database.execute(f"PRAGMA user_version = {FORMAT}")
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS answers "
            "(key BLOB PRIMARY KEY, status INTEGER, headers TEXT, deflated BLOB)"
        )
        self._thread = ThreadPool(1, "cache")

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        request, purpose = attempt.request, attempt.entry.purpose
        if request.save_to or not purpose.cached:
            return await call_next(attempt)
        key = attempt.cache_key = _key(attempt)
        first_try = not (attempt.entry.failures or attempt.entry.refusals)
        if first_try and (response := await self._thread.run(partial(self._read, key, request))):
            attempt.from_cache = True
            return response
        response = await call_next(attempt)
        outcome = outcomes.of_response(response)
        if outcome.cached or (purpose is purposes.ROBOTS and outcome is outcomes.NOT_FOUND):
            await self._thread.run(partial(self._write, key, response))
        return response

    def forget_if_rejected(self, event: AttemptEnded) -> None:
        """Drop a response that the spider has asked to fetch again, such as a captcha."""
        if event.outcome in (outcomes.CAPTCHA, outcomes.RETRY_ASKED):
            forget = "DELETE FROM answers WHERE key = ?"
            self._thread.submit(partial(self._database.execute, forget, event.attempt.cache_key))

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
    # A page that redirects to itself to set a cookie is another response the second time.
    visit = attempt.entry.history.count(attempt.request.url)
    return hashlib.blake2b(f"{key_of(attempt.request)} {visit}".encode(), digest_size=16).digest()

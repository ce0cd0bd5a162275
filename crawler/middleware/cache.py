"""`--cache`: responses are kept and replayed, so that editing a selector costs the site nothing.

A redirect, and the page behind it, may prove to be the way to a gate. So those wait in a temporary
table, and are kept only if their page has ended without another try by the end of the run.
"""

import contextlib
import hashlib
import json
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path

from isal import isal_zlib

from crawler import outcomes
from crawler.errors import CannotContinue, Skipped, UsageError
from crawler.events import AttemptEnded
from crawler.frontier import Attempt, purposes
from crawler.http import headers
from crawler.http.request import Request
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.store.keys import key_of, key_without_variant
from crawler.store.sqlite import Sqlite
from crawler.threads import ThreadPool

# 2: a key covers a request's own cookies and headers. Format 1's table `answers` is left as it is,
# and each of its rows moves to `responses` when it is first asked for.
FORMAT = 2

_COLUMNS = "key BLOB PRIMARY KEY, status INTEGER, headers TEXT, deflated BLOB"
_AT_ONCE = 5000

RestartsOf = Callable[[Collection[int]], Awaitable[dict[int, int]]]


class Cache:
    def __init__(self, path: Path, restarts_of: RestartsOf) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database, self._restarts_of = Sqlite(path, durable=False), restarts_of
        if self._database.cursor("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise UsageError(f"{path} was written by a later crawler. Upgrade, or delete it.")
        for statement in (
            f"PRAGMA user_version = {FORMAT}",
            f"CREATE TABLE IF NOT EXISTS answers ({_COLUMNS})",
            f"CREATE TABLE IF NOT EXISTS responses ({_COLUMNS})",
            f"CREATE TEMP TABLE pending ({_COLUMNS}, page INTEGER, restarts INTEGER)",
            "CREATE INDEX pending_by_page ON pending (page)",
        ):
            self._database.execute(statement)
        self._thread = ThreadPool(1, "cache")

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        request, entry = attempt.request, attempt.entry
        if request.save_to or not entry.purpose.cached:
            return await call_next(attempt)
        key, old_key = _keys(attempt)
        entry.cache_keys += (key,)
        read = partial(self._read, key, old_key, request)
        if not entry.has_failed and (response := await self._thread.run(read)):
            attempt.from_cache = True
            return response
        response = await call_next(attempt)
        outcome, page = outcomes.of_response(response), entry.page
        has_no_rules = entry.purpose is purposes.ROBOTS and outcome is outcomes.NOT_FOUND
        if (outcome.cached or has_no_rules) and not outcomes.challenge_in(response.wire_headers):
            is_pending = page and (entry.history or outcome is outcomes.REDIRECT)
            owner = (page.id, page.restarts) if page and is_pending else None
            await self._thread.run(partial(self._write, key, response, owner))
        return response

    def forget_if_rejected(self, event: AttemptEnded) -> None:
        """Drop a page that has proved to be the wrong one, and the redirects that led to it."""
        entry = event.attempt.entry
        if event.outcome.is_wrong_page and not isinstance(event.decision, Skipped):
            self._thread.submit(partial(self._forget, entry.cache_keys))
            entry.cache_keys = ()

    async def close(self) -> None:
        with contextlib.suppress(CannotContinue):  # the job's store is away, as is known already
            while pages := await self._thread.run(self._pending_pages):
                await self._thread.run(partial(self._keep, pages, await self._restarts_of(pages)))
        await self._thread.run(self._database.close)
        self._thread.close()

    def _read(self, key: bytes, old_key: bytes, request: Request) -> Response | None:
        database = self._database
        query = "SELECT status, headers, deflated FROM {} WHERE key = ?"
        row = database.cursor(query.format("responses"), key).fetchone()
        if not row and (row := database.cursor(query.format("answers"), old_key).fetchone()):
            with database.transaction():
                database.execute("INSERT OR IGNORE INTO responses VALUES (?, ?, ?, ?)", key, *row)
                database.execute("DELETE FROM answers WHERE key = ?", old_key)
        if not row:
            return None
        kept = headers.from_storable(json.loads(row[1]))
        response = Response(request.url, row[0], kept, b"", request)
        response.set_wire_body(row[2], "deflate")
        # Format 1 has kept 304s, which are no answer to a request that does not have the page.
        return None if outcomes.of_response(response) is outcomes.NO_PAGE else response

    def _write(self, key: bytes, response: Response, owner: tuple[int, int] | None) -> None:
        kept = json.dumps(headers.to_storable(response.headers))
        row = key, response.status, kept, isal_zlib.compress(response.body, 1)
        if owner:
            self._database.execute("REPLACE INTO pending VALUES (?, ?, ?, ?, ?, ?)", *row, *owner)
        else:
            self._database.execute("REPLACE INTO responses VALUES (?, ?, ?, ?)", *row)

    def _forget(self, keys: Collection[bytes]) -> None:
        for key in keys:
            self._database.execute("DELETE FROM responses WHERE key = ?", key)
            self._database.execute("DELETE FROM pending WHERE key = ?", key)

    def _pending_pages(self) -> list[int]:
        rows = self._database.select("page", f"FROM pending GROUP BY page LIMIT {_AT_ONCE}")
        return [page for (page,) in rows]

    def _keep(self, pages: list[int], restarts: dict[int, int]) -> None:
        """Keep what these pages have got in their last tries, and drop the rest of theirs."""
        with self._database.transaction():
            for page in pages:
                self._database.execute(
                    "REPLACE INTO responses SELECT key, status, headers, deflated FROM pending "
                    "WHERE page = ? AND restarts = ?",
                    page,
                    restarts.get(page),
                )
                self._database.execute("DELETE FROM pending WHERE page = ?", page)


def _keys(attempt: Attempt) -> list[bytes]:
    """The request's key in this format, and in format 1."""
    request = attempt.request
    # A page that redirects to itself to set a cookie is another response the second time.
    visit = attempt.entry.history.count(request.url)
    return [
        hashlib.blake2b(f"{key} {visit}".encode(), digest_size=16).digest()
        for key in (key_of(request), key_without_variant(request))
    ]

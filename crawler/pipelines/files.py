"""Fetches an item's `file_urls` and fills in its `files`. A missing file does not cost the item."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from crawler.downloader import FileStore
from crawler.errors import Failure
from crawler.events import AttemptEnded
from crawler.frontier import JobState
from crawler.http import urls
from crawler.http.request import Request
from crawler.http.response import Response, SavedFile
from crawler.pipelines.items import Rejected, fields_of
from crawler.store.keys import digest
from crawler.store.shared_state import Shared


class FilesPipeline:
    def __init__(self, files: FileStore, job_state: JobState) -> None:
        self._files, self._job_state = files, job_state
        self._fetching: dict[str, asyncio.Future[SavedFile]] = {}

    async def __call__(
        self,
        page: Response | None,
        fetch: Callable[[Request], Awaitable[Response]],
        on_missing: Callable[[Request, Failure], None],
        batch: list[Any],
    ) -> list[Any]:
        async def entry(link: str) -> dict[str, Any]:
            try:
                url = urls.parse(page.urljoin(link) if page else link)
            except ValueError, TypeError:
                return {"url": link, "error": "not an http or https URL"}
            request = page.follow(url) if page else Request(url)
            request.save_to = f"{urls.host(url)}/"
            try:
                file = await self._once(request, fetch)
            except Failure as failure:
                on_missing(request, failure)
                return {"url": url, "error": failure.cause}
            return self._entry(url, file)

        async def fill(item: Any) -> Any:
            links = None if isinstance(item, Rejected) else fields_of(item).get("file_urls")
            if links is None:
                return item
            if isinstance(links, str) or not isinstance(links, Iterable):
                links = [links]
            files = await asyncio.gather(*(entry(str(link)) for link in links if link))
            if isinstance(item, dict) or "files" not in fields_of(item):
                return {**fields_of(item), "files": files}
            object.__setattr__(item, "files", files)  # a model or dataclass, frozen or not
            return item

        return await asyncio.gather(*map(fill, batch))

    def note_if_retried(self, event: AttemptEnded) -> None:
        """Record a file that a retry has fetched. Its items are mended as the job finishes."""
        entry, response = event.attempt.entry, event.attempt.response
        if entry.rerun and response and response.file:
            fetched = json.dumps(self._entry(entry.first_url, response.file))
            self._job_state.put(Shared.FILE, digest(entry.first_url), fetched)

    def _entry(self, url: str, file: SavedFile) -> dict[str, Any]:
        return {"url": url, "path": self._files.relative(file), "sha256": file.sha256}

    def _once(
        self, request: Request, fetch: Callable[[Request], Awaitable[Response]]
    ) -> Awaitable[SavedFile]:
        """Fetch a file once, however many items name it at the same time."""
        url = request.url
        if url not in self._fetching:
            self._fetching[url] = asyncio.ensure_future(self._get(request, fetch))
            self._fetching[url].add_done_callback(lambda _: self._fetching.pop(url))
        return self._fetching[url]

    async def _get(
        self, request: Request, fetch: Callable[[Request], Awaitable[Response]]
    ) -> SavedFile:
        name = self._files.name(request.save_to or "", request.url)
        file = await asyncio.to_thread(self._files.find, name, request.url)
        if not (file := file or (await fetch(request)).file):
            raise Failure("no file was saved")
        return file

import json
import logging
from pathlib import Path

import uvloop
from crawlee import ConcurrencySettings
from crawlee.crawlers import ParselCrawler
from crawlee.storage_clients import MemoryStorageClient
from work import FOLLOW, TOTAL, URLS, item

lines = []


async def handle(context):
    for main in context.selector.css("main"):
        fields = main.css("h1::text").get(), main.css("data::text").get()
        lines.append(json.dumps(item(context.request.url, *fields)) + "\n")
    if FOLLOW:
        await context.enqueue_links()


async def crawl():
    await ParselCrawler(
        request_handler=handle,
        storage_client=MemoryStorageClient(),
        concurrency_settings=ConcurrencySettings(max_concurrency=TOTAL, desired_concurrency=TOTAL),
    ).run(URLS)


logging.disable()
uvloop.run(crawl())
Path("items.jsonl").write_text("".join(lines))

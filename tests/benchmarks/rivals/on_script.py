"""The least that does the work: no retries, robots.txt, limits or resuming."""

import asyncio
import json
from urllib.parse import urljoin

import aiohttp
import uvloop
from selectolax.lexbor import LexborHTMLParser
from work import FOLLOW, PER_HOST, TOTAL, URLS, item


async def crawl(output):
    known, todo = set(URLS), asyncio.Queue()

    def parse(url, page):
        for main in page.css("main"):
            fields = main.css_first("h1").text(), main.css_first("data").text()
            output.write(json.dumps(item(url, *fields)) + "\n")
        if FOLLOW:
            links = {urljoin(url, a.attrs["href"]).partition("#")[0] for a in page.css("a")}
            for link in links - known:
                known.add(link)
                todo.put_nowait(link)

    async def fetch_forever():
        while url := await todo.get():
            async with client.get(url) as reply:
                parse(url, LexborHTMLParser(await reply.read()))
            todo.task_done()

    for url in URLS:
        todo.put_nowait(url)
    pool = aiohttp.TCPConnector(limit=0, limit_per_host=PER_HOST)
    async with aiohttp.ClientSession(connector=pool) as client, asyncio.TaskGroup() as group:
        for _ in range(TOTAL):
            group.create_task(fetch_forever())
        await todo.join()
        for _ in range(TOTAL):
            todo.put_nowait(None)


with open("items.jsonl", "w") as file:
    uvloop.run(crawl(file))

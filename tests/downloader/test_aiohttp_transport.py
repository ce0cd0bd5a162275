import asyncio

import httpx
from aiohttp import ThreadedResolver

from crawler.downloader.aiohttp_transport import AiohttpTransport, Connector


def test_the_idlest_connections_make_way(serve):
    sites = [serve({...: "ok"}) for _ in range(4)]

    async def visit_in_turn():
        async with (
            Connector(ThreadedResolver(), most_sockets=3) as pool,
            httpx.AsyncClient(transport=AiohttpTransport(pool, True, None)) as client,
        ):
            for site in [*sites, sites[3], sites[0]]:
                assert (await client.get(site.url)).text == "ok"

    asyncio.run(visit_in_turn())
    assert [visit.connection for visit in sites[3].log + sites[0].log] == [1, 1, 1, 2]

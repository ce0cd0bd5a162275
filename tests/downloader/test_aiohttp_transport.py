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


def test_a_connection_is_not_reused_when_the_site_answers_before_it_has_read_the_body():
    heads, writers = [], []

    async def refuse_at_once(reader, writer):
        writers.append(writer)
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")

    async def post_and_get():
        server = await asyncio.start_server(refuse_at_once, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with (
            asyncio.timeout(20),
            Connector(ThreadedResolver(), most_sockets=3) as pool,
            httpx.AsyncClient(transport=AiohttpTransport(pool, True, None)) as client,
        ):
            answers = await client.post(url, content=bytes(50_000_000)), await client.get(url)
        for each in (server, *writers):
            each.close()
        return [answer.status_code for answer in answers]

    assert asyncio.run(post_and_get()) == [413, 413]
    assert [head.split()[0] for head in heads] == [b"POST", b"GET"]

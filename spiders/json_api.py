from crawler import JsonRequest, Spider


class ApiSpider(Spider):
    """Every record of an API that answers {"results": [...], "next": URL or null}: -a url=..."""

    name = "api"

    def __init__(self, url: str, records: str = "results"):
        self.url, self.records = url, records

    def start(self):
        yield JsonRequest(self.url)

    def parse(self, response):
        page = response.json()
        yield from page[self.records]
        if page.get("next"):
            yield JsonRequest(response.urljoin(page["next"]))

"""A plain shop and its spider, for the tests of what may come in place of a product."""

from crawler import Spider
from tests.site import anchors

LOGIN_FORM = "<form method=post><input name=user><input type=password name=password></form>"

QUICK = "from crawler.limits import backoff\nbackoff.FIRST_WAIT = 0.05"
SHOP = """
def parse(self, response):
    yield from response.follow_all(css="a", callback=self.product)

def product(self, response):
    yield {"p": response.css("p::text").get()}
"""


class Shop(Spider):
    name = "shop"

    def parse(self, response):
        yield from response.follow_all(css="a", callback=self.product)

    def product(self, response):
        yield {"p": response.css("p::text").get()}


def paths(count):
    return sorted(f"/p/{n}" for n in range(count))


def index(count):
    return anchors(*(f"/p/{n}" for n in range(count)))


def product(visit):
    return f"<p>{visit.path}"


def spell(site, first, answer, seconds=0.0, requests=0):
    """Products, but for a spell that begins with the request `first`."""
    began = []

    def page(visit):
        if visit.path == first and not began:
            began.extend([visit.time, len(site.visits())])
        is_on = began and (
            visit.time < began[0] + seconds or len(site.visits()) < began[1] + requests
        )
        return answer if is_on else product(visit)

    return page


def short(causes):
    """The causes without their remarks."""
    return {cause.partition(" (")[0]: count for cause, count in causes.items()}

"""Domains behind one limit without a burst, on a simulated clock."""

import math

import pytest

from crawler.limits.limiter import Limiter, Signal
from crawler.limits.neighbours import Neighbour, Neighbourhood


def crawl(pages, site_of):
    """Domains that each want so many pages. Those of one site share 10 requests a second."""
    among = Neighbourhood()
    left = {Neighbour(Limiter(8), among): pages for _ in site_of}
    sites, served = dict(zip(left, site_of, strict=True)), dict.fromkeys(site_of, -math.inf)
    retry_at, now, refusals = dict.fromkeys(left, 0.0), 0.0, 0
    while any(left.values()) and now < 3600:
        ready = {
            each: max(each.limiter.ready_at(), each.ready_at(), retry_at[each])
            for each in left
            if left[each]
        }
        domain = min(ready, key=ready.get)
        now = max(now, ready[domain]) + 0.001
        domain.limiter.start(now)
        domain.start(now)
        if now - served[sites[domain]] >= 0.1:
            served[sites[domain]], left[domain] = now, left[domain] - 1
            domain.limiter.finish(now + 0.02, now, Signal.OK)
        else:
            refusals += 1
            domain.limiter.finish(now + 0.001, now, Signal.REFUSED)
            domain.refused(now)
            if left[domain] == pages:  # its only request backs off
                retry_at[domain] = now + 0.5
    return now, refusals


@pytest.mark.parametrize("hosts", [2, 3, 5])
def test_hosts_behind_one_limit_take_turns(hosts):
    seconds, refusals = crawl(500, ["one"] * hosts)
    assert seconds < hosts * 500 / 10 / 0.7 and refusals < 0.07 * hosts * 500


def test_hosts_with_a_limit_each_do_not():
    assert crawl(500, range(5))[0] < 500 / 10 / 0.8

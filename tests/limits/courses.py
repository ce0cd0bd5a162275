"""The modelled sites. `python -m tests.limits.courses [FIRST_SEED] [SEEDS]` prints the results."""

import sys
from dataclasses import replace

from crawler.limits.limiter import Signal
from tests.limits.simulation import Course, Site

BY_503 = Signal.DOUBTFUL

# nginx's limit_req is a token bucket that holds one request more than its `burst`.
_NGINX = Site(0.02, rate=10, burst=1)
_SMALL_BURST = Site(0.02, rate=5, burst=4)

# Real limiters, met with the default settings. tests/benchmarks/limiters.py has the real ones.
REAL = {
    "nginx 10/s, 429": Course(_NGINX, 400, 8),
    "nginx 10/s, 503": Course(replace(_NGINX, refusal=BY_503), 400, 8),
    "nginx 10/s, burst 20, 503": Course(replace(_NGINX, burst=21, refusal=BY_503), 400, 8),
    "nginx 10/s, slow pages, 503": Course(replace(_NGINX, latency=0.3, refusal=BY_503), 400, 8),
    "nginx 10/s, quick pages, 503": Course(replace(_NGINX, latency=0.002, refusal=BY_503), 400, 8),
    "nginx 5/s, burst 3, 429": Course(_SMALL_BURST, 200, 8),
    "nginx 5/s, burst 3, 503": Course(replace(_SMALL_BURST, refusal=BY_503), 200, 8),
    "nginx 5/s, burst 3, delayed": Course(replace(_SMALL_BURST, delays=True), 200, 8),
}
PHP = Course(Site(0.2, workers=2), 200, 8)

# Sites that shut the crawl out for seconds on end. It comes back at half the rate or less.
BANNING = {
    "a ban of 10 s after 100 in 10 s": Course(Site(0.02, rate=10, window=10, ban=10), 10_000, 8),
    "a ban of 5 min after 300 in 1 min": Course(Site(rate=5, window=60, ban=300), 5000, 8),
    "500 a 10 s window": Course(Site(rate=50, window=10), 10_000),
    "60 a minute": Course(Site(rate=1, window=60), 3000),
}
VERY_FLAKY = Course(Site(random_503s=0.3), 5000, 8)

# Crawls of 20 to 30 seconds, where the ramp and every pause count.
SHORT = {
    "capped": Course(Site(0.1, cap=40), 10_000),
    "rated": Course(Site(0.05, rate=250)),
    "told": Course(Site(0.05, rate=250, retry_after=1)),
    "strained": Course(Site(0.1, capacity=200)),
    "uneven": Course(Site(0.2, pages="uneven"), 10_000, 100),
    "flaky": Course(Site(0.2, random_503s=0.05), 10_000, 100),
}

WIDE = Course(Site(0.5), 100_000)

LONG = {
    "cap 1": Course(Site(cap=1), 2000),
    "cap 3, slow": Course(Site(2.0, cap=3), 2000),
    "cap 200, far": Course(Site(0.4, 0.02, cap=200), 20_000),
    "cap 20, Retry-After": Course(Site(cap=20, retry_after=2), 20_000),
    "cap 2, uneven": Course(Site(pages="uneven", cap=2), 3000),
    "cap 10, uneven": Course(Site(pages="uneven", cap=10)),
    "cap 30, lognormal, far": Course(Site(0.3, 0.02, "lognormal", cap=30), 12_000),
    "cap 10, uneven, Retry-After": Course(Site(pages="uneven", cap=10, retry_after=1), 30_000),
    "cap 30, random 503s": Course(Site(cap=30, random_503s=0.05)),
    "1/s, no burst": Course(Site(rate=1, burst=1), 2000),
    "2/s": Course(Site(0.02, rate=2, burst=2), 2000),
    "2/s, Retry-After": Course(Site(rate=2, burst=5, retry_after=5), 3000),
    "5/s, no burst, uneven": Course(Site(pages="uneven", rate=5, burst=1), 3000),
    "10/s, ceiling 8": Course(Site(0.2, 0.03, "lognormal", rate=10, burst=10), 3000, 8),
    "20/s, large burst": Course(Site(rate=20, burst=500)),
    "50/s, slow": Course(Site(2.0, rate=50, burst=5), 10_000),
    "100/s, random 503s": Course(Site(rate=100, random_503s=0.05)),
    "100/s, uneven, Retry-After": Course(
        Site(0.2, pages="uneven", rate=100, retry_after=1), 15_000
    ),
    "30/s, Retry-After 10": Course(Site(rate=30, burst=30, retry_after=10), 15_000),
    "1000/s": Course(Site(0.02, rate=1000, burst=50), 20_000),
    "1000/s, far": Course(Site(0.05, 0.1, rate=1000, burst=100), 30_000),
    "100/s and cap 12": Course(Site(pages="lognormal", rate=100, cap=12)),
    "5 a 1 s window": Course(Site(rate=5, window=1), 3000),
    "1000 a 1 s window": Course(Site(0.05, rate=1000, window=1), 20_000),
    "100 a 1 s window, Retry-After": Course(Site(rate=100, window=1, retry_after=1), 15_000),
    "500 a 10 s window, Retry-After": Course(Site(rate=50, window=10, retry_after=1), 10_000),
    "60 a minute, Retry-After": Course(Site(rate=1, window=60, retry_after=1), 3000),
    "100 a 10 s window, announced": Course(Site(rate=10, window=10, announces=True), 3000),
    "50 a 1 s window, announced": Course(Site(rate=50, window=1, announces=True), 3000),
    "cap 20 by 503": Course(Site(cap=20, refusal=BY_503)),
    "100/s by 503": Course(Site(rate=100, refusal=BY_503)),
    "3/s by 503": Course(Site(rate=3, burst=3, refusal=BY_503), 3000, 8),
    "50 a 1 s window by 503": Course(Site(rate=50, window=1, refusal=BY_503)),
    "cap 20 by 503, random 503s": Course(Site(cap=20, refusal=BY_503, random_503s=0.03), 10_000),
    "cap 40, 10, 40": Course(Site(cap=40), 25_000, changes=((20, {"cap": 10}), (50, {"cap": 40}))),
    "100/s, 15, by 503": Course(Site(rate=100, refusal=BY_503), changes=((40, {"rate": 15}),)),
    "200/s, 20, 100": Course(
        Site(rate=200), 15_000, changes=((20, {"rate": 20}), (80, {"rate": 100}))
    ),
    "20/s, 60, Retry-After": Course(
        Site(rate=20, retry_after=1), 30_000, changes=((150, {"rate": 60}),)
    ),
    "capacity 5": Course(Site(capacity=5), 2000),
    "capacity 100, uneven": Course(Site(0.2, pages="uneven", capacity=100)),
    "capacity 200, 40, 200": Course(
        Site(capacity=200), 15_000, changes=((20, {"capacity": 40}), (50, {"capacity": 200}))
    ),
    "slower for everyone": Course(Site(), 15_000, 50, changes=((10, {"latency": 0.4}),)),
    "no limit, lognormal": Course(Site(0.3, pages="lognormal"), 10_000, 64),
    "no limit, 1% random 503s": Course(Site(random_503s=0.01), 10_000, 32),
    "no limit, 3% random 503s, ceiling 8": Course(Site(random_503s=0.03), 5000, 8),
    "no limit, 15% random 503s, ceiling 8": Course(Site(random_503s=0.15), 5000, 8),
    "cap 3 by 503, ceiling 8": Course(Site(cap=3, refusal=BY_503), 3000, 8),
    "no limit, lognormal, ceiling 8": Course(Site(0.3, pages="lognormal"), 2000, 8),
    "no limit, 15% random 503s": Course(Site(random_503s=0.15), 10_000, 32),
}


def main(first_seed: int = 0, seeds: int = 3) -> None:
    print("| Site | Share of the bound, worst | mean | Refusals, worst | Latency, worst |")
    print("|---|---|---|---|---|")
    for name, course in (REAL | {"PHP": PHP} | BANNING | SHORT | {"wide": WIDE} | LONG).items():
        results = [course.run(seed) for seed in range(first_seed, first_seed + seeds)]
        shares = [result.share for result in results]
        print(
            f"| {name} | {min(shares):.1%} | {sum(shares) / seeds:.1%}"
            f" | {max(result.refused for result in results):.2%}"
            f" | {max(result.latency for result in results):.2f} s |"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

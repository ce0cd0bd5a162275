"""Times each feature at two sizes, as whole processes, and prints a Markdown table.

    python -m tests.benchmarks.features [names] [--scrapy PYTHON] [--times N]

It needs nginx, the `dev` extra and Debian's python3.11-doc. Scrapy's Python needs pydantic too.
"""

import argparse
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import trustme

from tests.benchmarks import feature_site as site
from tests.benchmarks.feature_runs import Run, count_items, make_project, timed
from tests.programs import nginx


@dataclass
class Feature:
    spider: str
    size: int  # the small one
    unit: str
    items: Callable[[int], int] = lambda size: size
    files: Callable = site.shop
    format: str = "jsonl"
    scrapy: int = 2  # at how many of the two sizes: where it would take minutes, only the small
    library: bool = True
    tls: bool = False
    terminal: bool = False
    cache: bool = False  # the timed run follows one that fills the cache
    job: bool = False  # the timed run follows one that leaves a job unfinished
    interrupted: bool = False  # the timed run ends with Ctrl-C
    status: bool = False  # it times `crawler status` in place of a crawl


def hundred(size):
    return 100


FEATURES = {
    "xpath": Feature("xpath", 200, "pages"),
    "xpath-misnested": Feature("xpath", 200, "pages", files=site.misnested_shop),
    "async": Feature("async", 200, "pages"),
    "pydantic": Feature("models", 100, "pages", lambda size: size * 20),
    "json-api": Feature("api", 200, "pages", lambda size: size * 20),
    "rules-tls": Feature("manual", 50, "pages", files=site.manual, tls=True),
    "sitemap": Feature("sitemap", 5000, "URLs, a tenth fetched", lambda n: n // 10, site.sitemap),
    "cookies": Feature("cookies", 300, "cookies"),
    "robots": Feature("robots", 1000, "rules", lambda size: size // 10, site.robots),
    "jsonl": Feature("records", 100_000, "items", scrapy=1),
    "json": Feature("records", 100_000, "items", format="json", scrapy=1),
    "csv": Feature("records", 100_000, "items", format="csv", scrapy=1),
    "sqlite": Feature("records", 100_000, "items", format="sqlite", scrapy=0),
    "parquet": Feature("records", 100_000, "items", format="parquet", scrapy=0),
    "xlsx": Feature("records", 100_000, "items", format="xlsx", scrapy=0),
    "resume": Feature("backlog", 100_000, "queued", hundred, job=True, interrupted=True),
    "close-early": Feature("abandoned", 100_000, "queued", hundred, job=True),
    "status": Feature("backlog", 100_000, "queued", scrapy=0, library=False, job=True, status=True),
    "cache": Feature("pages", 200, "pages", cache=True),
    "live-view": Feature("pages", 200, "pages", library=False, terminal=True),
}


class Bench:
    """The servers and the scratch folders."""

    def __init__(self, stack, scrapy, times):
        self.scrapy, self.times = scrapy, times
        self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="features-")))
        self.site, self.authority = self.home / "site", self.home / "authority.pem"
        authority, certificate = trustme.CA(), self.home / "site.pem"
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        self.http = stack.enter_context(nginx(self.site, site.DIRECTIVES))
        self.https = stack.enter_context(nginx(self.site, "gzip on;", certificate))

    def measure(self, feature, size, way):
        """The median seconds and CPU seconds of "command", "library" or "scrapy"."""
        url = self.https if feature.tls else self.http
        run = Run(feature.spider, f"items.{feature.format}", feature.cache, feature.job)
        words = run.scrapy(self.scrapy) if way == "scrapy" else getattr(run, way)()
        if feature.status:
            words = [*words[:3], "status", feature.spider]
        shutil.rmtree(self.site, ignore_errors=True)
        self.site.mkdir()
        feature.files(self.site, size, url)
        model = self._project(feature, size, url, way == "scrapy")
        if feature.cache:
            (self.site / "page.html").unlink()  # so that only the cache can give the items
        results, folder = [], self.home / "project"
        for _ in range(self.times):
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(model, folder)
            os.sync()  # or the run would wait for that copy to reach the disk
            results.append(timed(words, folder, url, size, feature.terminal))
            if fault := _fault(feature, size, results[-1], folder / run.output):
                raise SystemExit(f"{results[-1].log[-2000:]}\n{way}, {size:,}: {fault}")
        return median(r.seconds for r in results), median(r.cpu for r in results)

    def _project(self, feature, size, url, is_scrapy):
        """A project as the timed run finds it. It is made once, since a large job is slow to."""
        folder = self.home / f"{feature.spider}-{size}-{feature.cache}-{is_scrapy}"
        if not folder.exists():
            make_project(folder, self.authority)
            first = Run(feature.spider, "first.jsonl", feature.cache, feature.job)
            if feature.cache or feature.job:
                held_back = ["-s", "delay=0.2"] * feature.job  # so that the queue stays full
                words = first.scrapy(self.scrapy) if is_scrapy else first.command() + held_back
                timed(words, folder, url, size)
        return folder


def _fault(feature, size, result, output):
    if result.code and not (feature.interrupted and result.code in (130, -signal.SIGINT)):
        return f"exit code {result.code}"
    if feature.status:
        counts = re.findall(r"([\d,]+) (?:done|to go)", result.log)
        known = sum(int(count.replace(",", "")) for count in counts)
        return None if known == size + 1 else f"{known:,} requests in place of {size + 1:,}"
    found, expected = count_items(output), feature.items(size)
    return None if found == expected else f"{found:,} items in place of {expected:,}"


def rows(bench, name, scale):
    feature, before = FEATURES[name], None
    small = max(10, round(feature.size * scale, -1))
    for step, size in enumerate([int(small), int(small) * 10]):
        wanted = {
            "command": True,
            "library": feature.library,
            "scrapy": bench.scrapy and step < feature.scrapy,
        }
        times = {way: bench.measure(feature, size, way) for way in wanted if wanted[way]}
        cells = ["{:.2f} ({:.2f})".format(*times[way]) if way in times else "" for way in wanted]
        theirs = times.pop("scrapy", None)
        seconds, cpu = map(max, zip(*times.values(), strict=True))
        lead = f"{theirs[0] / seconds:.1f} ({theirs[1] / cpu:.1f})" if theirs else ""
        growth = f"{seconds / before:.1f}" if before else ""
        before = seconds
        yield [name, f"{size:,} {feature.unit}", *cells, lead, growth]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help=", ".join(FEATURES))
    parser.add_argument(
        "--scrapy", metavar="PYTHON", type=os.path.abspath, help="one that has Scrapy"
    )
    parser.add_argument("--times", metavar="N", type=int, default=1, help="take the median of N")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size")
    options = parser.parse_args()
    if unknown := set(options.names) - FEATURES.keys():
        parser.error(f"no feature {unknown.pop()!r}; there are {', '.join(FEATURES)}")
    print("Seconds from start to exit (CPU seconds). Ratios take the slower of our two ways.\n")
    print("| Feature | Size | Command | Library | Scrapy | Scrapy ÷ ours | Large ÷ small |")
    print("|---|---|--:|--:|--:|--:|--:|")
    with ExitStack() as stack:
        bench = Bench(stack, options.scrapy, options.times)
        for name in options.names or FEATURES:
            for row in rows(bench, name, options.scale):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()

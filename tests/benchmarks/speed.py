"""Pages a second beside other frameworks and a bare script, with every item checked.

    python -m tests.benchmarks.speed [--rivals PYTHON] [--chart docs/images/speed.png]

PYTHON has scrapy, crawlee[parsel] and scrapling[fetchers]. Without it, those three are left out.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from tests.benchmarks.measure import CRAWLER, measure, print_header, print_row
from tests.benchmarks.shop import product, shop

RIVALS = Path(__file__).parent / "rivals"


@dataclass
class Course:
    products: int
    follow: bool
    hosts: int = 1
    kilobytes: int = 40
    latency: float = 0
    per_host: int = 64
    total: int = 64


COURSES = {
    "list of URLs": Course(20_000, follow=False),
    "following links": Course(10_000, follow=True),
    "600 KB pages": Course(1_500, follow=False, kilobytes=600),
    "200 hosts": Course(50, follow=True, hosts=200, latency=0.05, per_host=4, total=500),
}


def entrants(rivals_python):
    ours = [*CRAWLER, "crawl", str(RIVALS / "on_crawler.py"), "-o", "items.jsonl"]
    others = ["Scrapy", "Crawlee", "Scrapling"] if rivals_python else []
    return {
        "crawler": ours,
        "crawler, 2 workers": [*ours, "--workers", "2"],
        "bare script": [sys.executable, str(RIVALS / "on_script.py")],
        **{name: [rivals_python, str(RIVALS / f"on_{name.lower()}.py")] for name in others},
    }


def run(command, course, scale):
    """Product pages a second, and the peak memory."""
    count = max(1, round(course.products * scale))
    with (
        shop(count, course.hosts, course.kilobytes, course.latency) as homes,
        tempfile.TemporaryDirectory() as name,
    ):
        folder = Path(name)
        wanted = {f"{home}product/{n}": product(n) for home in homes for n in range(count)}
        work = [
            homes if course.follow else list(wanted),
            course.follow,
            course.per_host,
            course.total,
        ]
        (folder / "work.json").write_text(json.dumps(work))
        usage = measure(command, folder)
        assert usage.code == 0, (folder / "log").read_text()[-2000:]
        items = [json.loads(line) for line in (folder / "items.jsonl").read_text().splitlines()]
        got = {item.pop("url").partition("#")[0]: item for item in items}
        assert got == wanted and len(items) == len(wanted), f"{command} gave wrong items"
    return len(wanted) / usage.seconds, usage.megabytes


def draw(speeds, path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, len(speeds), figsize=(10, 2.4), sharey=True, squeeze=False)
    for axis, (course, by_entrant) in zip(axes[0], speeds.items(), strict=True):
        colours = ["#2f7ed8" if name.startswith("crawler") else "#aaa" for name in by_entrant]
        bars = axis.barh(list(by_entrant), list(by_entrant.values()), color=colours)
        axis.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=9)
        axis.set(title=course, xticks=[], xlim=(0, 1.3 * max(by_entrant.values())))
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0][0].invert_yaxis()
    figure.supxlabel("pages a second", fontsize=10)
    figure.tight_layout()
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rivals", metavar="PYTHON")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of pages")
    parser.add_argument("--times", type=int, default=3, help="the median of so many runs counts")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    commands, speeds = entrants(options.rivals and str(Path(options.rivals).absolute())), {}
    print_header("Pages a second (peak MB)", *commands)
    for title, course in COURSES.items():
        rounds = [
            [run(c, course, options.scale) for c in commands.values()] for _ in range(options.times)
        ]
        results = [
            [median(each) for each in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
        ]
        print_row(title, *(f"{speed:,.0f} ({megabytes:.0f})" for speed, megabytes in results))
        speeds[title] = {name: speed for name, (speed, _) in zip(commands, results, strict=True)}
    if options.chart:
        draw(speeds, options.chart)


if __name__ == "__main__":
    main()

import io

import pytest
from rich.console import Console
from selectolax.lexbor import LexborHTMLParser

from crawler.events import DomainRow, Sampled
from crawler.reporting import html, live, text
from crawler.reporting.progress import Progress, Sample, Timeline, merged
from crawler.reporting.report import Problem, Report
from crawler.store.batch import Totals

ROWS = [
    DomainRow(
        "a-very-long-name.of-some-shop.somewhere.example", 3, 3.25, 0.08, 9, "the site's refusals"
    ),
    *(DomainRow(f"{n}.example", 8, 8, 1.5, 0, "your limit") for n in range(11)),
]
PROGRESS = Progress(3700, Totals(open=90_000, done=30_000, lost=2, items=29_000), ROWS, 25, 0.5)


def drawn(width, height=24, title="shop"):
    console = Console(file=io.StringIO(), width=width)
    console.print(live.draw(title, PROGRESS, width, height))
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_the_live_view_says_it_all():
    bar, counts, _, *domains = drawn(100)
    assert bar.endswith("25% 1 h 1 min, about 1 h 0 min left")
    assert counts == "30,000 pages 25/s 29,000 items 30/min 90,000 to go 2 lost"
    assert domains[:2] == [
        "domain open limit latency errors held back by",
        "0.example 8 8 1.5 s 0 your limit",
    ]
    assert domains[-1].endswith("3 3.2 80 ms 9 the site's refusals")


@pytest.mark.parametrize("width", [44, 60, 71, 72, 80])
def test_a_small_terminal_keeps_the_reasons_and_the_time_left(width):
    lines = drawn(width, height=10)
    assert len(lines) < 10
    assert lines[0].endswith("left") and lines[-1].endswith("the site's refusals")


@pytest.mark.parametrize(
    ("limit", "rate", "shown"), [(0.2, 9.6, "10/s"), (8, 0.5, "30/min"), (3.5, 175, "3.5")]
)
def test_a_limit_below_one_request_is_shown_as_a_rate(limit, rate, shown):
    assert live._limit(DomainRow("a", 0, limit, 0.02, 0, "", rate)) == shown


def test_the_live_view_reads_no_markup():
    assert drawn(100, title="[/b]\x1b[2J")[0].startswith(r"[/b]\x1b[2J")


def test_the_summary_puts_broken_selectors_first_and_is_harmless():
    report = Report("shop", "job", done=9, lost=1, items=1000, faults=["too few"], seconds=75)
    report.fields = {"name": 1000, "price": 999, "brand\x1b": 0, "note": 1}
    report.domains = {"a.example": 600, "b.example": 400}
    report.problems = [Problem("lost", "odd\nanswer\u202e", 1, "http://a.example/")]
    rows = dict(text.summary(report, "shop"))
    assert text.headline(report) == "shop: FAILED after 1 min 15 s: too few"
    assert rows["Filled"] == r"brand\x1b 0%, note 1%, price 99%, name 100%"
    assert rows["Domains"] == "a.example 600, b.example 400"
    assert rows["Lost"] == r"1 × odd answer\u202e, such as http://a.example/"
    assert "crawler retry shop" in rows["Next"]


def test_the_page_is_whole_in_itself_and_shows_markup_as_text():
    odd = '"><img src=x><script>'
    report = Report(odd, odd, lost=1, items=1, outputs=[odd], faults=[odd])
    report.fields = report.domains = report.stats = {odd: 1}
    report.problems = [Problem("lost", odd, 1, odd)]
    report.timeline = [Sample(n + 1, n * 30, 0, 0, 90 - n * 30, 4) for n in range(4)]
    page = LexborHTMLParser(html.page(report, odd))
    assert not page.css("script, link, [src], [href]") and odd in page.css_first("h1").text()
    plots = page.css("figure")
    assert len(plots) == 4 and [n.text() for n in plots[0].css("text")][:3] == ["40", "20", "0"]


def test_a_long_timeline_stays_small_and_even():
    timeline = Timeline()
    for second in range(1, 20_001):
        progress = timeline.add(second, Sampled(Totals(open=50, done=second * 5), 1, [], ""))
    moments = [sample.seconds for sample in timeline.samples]
    assert 300 <= len(moments) <= 600 and moments[-1] > 19_900
    assert moments[len(moments) // 2] == pytest.approx(10_000, rel=0.1)
    assert (progress.pages_per_second, progress.seconds_left) == (5, 10)


def test_workers_rows_are_added_up():
    rows = [DomainRow("a", 1, 2, 0.1, 1, ""), DomainRow("a", 3, 4, 0.2, 0, "your limit")]
    assert merged(rows) == [DomainRow("a", 4, 6, 0.2, 1, "your limit")]


def test_a_retry_is_not_offered_for_lines_that_are_no_urls():
    report = Report("shop", "job", lost=2, problems=[Problem("lost", "not a usable URL", 2, "x")])
    assert text.advice(report, "shop") == "`crawler failures shop` lists the URLs to correct"

"""parsel is the reference for what a query means."""

import random

import parsel
import pytest

from crawler import Selector
from tests.selectors.comparison import MANUALS, answer, differences

TAGS = ["div", "span", "section", "x-y"]  # both parsers let these nest freely


def random_element(rng, depth, ids):
    tag = rng.choice(TAGS)
    attributes = [f'id="n{next(ids)}"']
    attributes += rng.choice([[], ['class="a"'], ['class="b\ta"'], ['class="A b"'], ["class"]])
    attributes += rng.choice([[], ['type="x"'], ['type="X"'], ['type="x-y z"'], ['type=""']])
    parts = [
        random_element(rng, depth - 1, ids)
        if depth and rng.random() < 0.65
        else rng.choice(["one", "two", " ", "<!--c-->", "<?php ?>", "é&amp;"])
        for _ in range(rng.randrange(5) + depth // 3)
    ]
    return f"<{tag} {' '.join(attributes)}>{''.join(parts)}</{tag}>"


def random_test(rng, depth):
    operator = rng.choice(["=", "!=", "~=", "|=", "^=", "$=", "*="])
    value = rng.choice(["x", '"x"', '""', "'x-y z'", "z", "x i"])
    series = rng.choice(["1", "2", "odd", "even", "-n+2", "2n-1", "n+2"])
    tests = [".a", ".b", ".A", f"#n{rng.randrange(9)}", "[type]", f"[type{operator}{value}]"]
    tests += [":first-child", ":last-child", ":only-child", ":empty", f":nth-child({series})"]
    tests += [f":nth-last-child({series})", ":contains(one)", ":contains('etw')"]
    if depth:
        inner, other = random_step(rng, 0), random_step(rng, 0)
        tests += [f":not({inner})", f":is({inner}, {other})", f":not({inner} > {other})"]
        tests += [f":has({rng.choice(['', '> ', '+ ', '~ '])}{inner})", f":has({inner} {other})"]
    return rng.choice(tests)


def random_step(rng, depth=1):
    tag = rng.choice([*TAGS, "*", "*", "DIV"])
    if tag != "*" and rng.random() < 0.1:
        tag += rng.choice([":first-of-type", ":last-of-type", ":nth-of-type(2)", ":only-of-type"])
    return tag + "".join(random_test(rng, depth) for _ in range(rng.choice([0, 0, 1, 1, 2])))


def random_query(rng):
    def one():
        query = ":scope" if rng.random() < 0.1 else random_step(rng)
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            query += rng.choice([" ", " ", " > ", " + ", " ~ "]) + random_step(rng)
        ends = ["", "", "::text", " ::text", "::attr(id)", " ::attr(type)"]
        if "~" not in query:  # parsel misreads `~ * > ::text`
            ends.append(" > ::text")
        return query + rng.choice(ends)

    return ", ".join(one() for _ in range(rng.choice([1, 1, 1, 2, 3])))


@pytest.mark.parametrize("seed", range(40))
def test_random_queries_on_random_trees(seed):
    rng = random.Random(seed)
    body = random_element(rng, 4, iter(range(10_000)))
    html = f"{'<!doctype html>' * (seed % 2)}<html><head></head><body>{body}</body></html>"
    ours, theirs = Selector(html), parsel.Selector(html)
    before = ours.get()
    for _ in range(60):
        start = rng.choice([[], [("css", "div")], [("xpath", "//span")]])
        steps = [*start, ("css", random_query(rng))]
        assert answer(ours, steps) == answer(theirs, steps), steps
    assert ours.get() == before


@pytest.mark.parametrize("manual", MANUALS, ids=lambda path: path.parent.name)
def test_real_pages(manual):
    pages = sorted(page for page in manual.rglob("*.html") if page.stat().st_size < 60_000)
    if not pages:
        pytest.skip(f"Debian's documentation package for {manual.parent.name} is not installed")
    for page in random.Random(5).sample(pages, 8):
        assert differences(page.read_text("utf-8"), same_tree=True) == [], page

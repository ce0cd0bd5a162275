import pytest

from crawler import Response

THING = {"@type": "Product", "url": "http://a.test/*,]"}
TEXT = '{"@type": "Product", "url": "http://a.test/*,]"}'


def read(*blocks, type=None):
    html = "".join(f'<script type="application/LD+json">{block}</script>' for block in blocks)
    return Response("http://a.test/", body=html.encode()).json_ld(type)


@pytest.mark.parametrize(
    "block",
    [
        TEXT,
        f"[[{TEXT}], 1, null]",
        f'{{"@context": "x", "@graph": [{TEXT}]}}',
        f"<!-- {TEXT} -->",
        f"//<![CDATA[\n{TEXT};\n//]]>",
        f"/* it's \"new */ [{TEXT[:-1]}, }}, // last\n]",
    ],
)
def test_untidy_blocks(block):
    assert read(block) == [THING]


def test_raw_line_breaks_stray_backslashes_and_values_in_a_row():
    assert read('{"a": "1\n\\\'2\\\\"} {"b": 3}') == [{"a": "1\n'2\\"}, {"b": 3}]


def test_a_broken_block_costs_no_other():
    assert read('{"a": ', "", "[" * 5000, TEXT) == [THING]


def test_types_are_found_at_any_depth_and_in_any_spelling():
    listed = '{"@type": ["Thing", "https://schema.org/Product"]}'
    found = read(f'{{"@type": "WebPage", "mainEntity": {TEXT}}}', listed, type="Product")
    assert found == [THING, {"@type": ["Thing", "https://schema.org/Product"]}]

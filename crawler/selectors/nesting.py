"""Refuses absurdly nested HTML, on which the standard's parsing algorithm is quadratic."""

import re
from collections import Counter

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser

from crawler.errors import Failure

MAX_DEPTH = 10_000

# Mutation events take a twentieth of the time, and only copy an <option> into <selectedcontent>.
_PLAIN = LexborDocumentOptions.WO_EVENTS
_SMALL = 2**17  # a page of this size cannot cost much, and is not looked at
_STEP, _SAMPLE = 2**13, 2**10
# The elements whose start makes the parser search all that is open, and that need an end tag.
_BLOCKS = (
    b"address|article|aside|blockquote|center|details|dialog|dir|div|dl|fieldset|figcaption|figure"
    b"|footer|header|hgroup|listing|main|menu|nav|ol|pre|search|section|summary|table|ul"
)
_TABLE_PART = re.compile(rb"\s*<(?:t[dhr]|tbody|thead|tfoot)[\s>]", re.IGNORECASE)
_TOKEN = re.compile(
    rb"<(?:!--.*?(?:-->|\Z)|(script|style|textarea)\b.*?(?:</\1|\Z)|(/?)(%b|t[dhr])[\s/>])"
    % _BLOCKS,
    re.DOTALL | re.IGNORECASE,
)


def parse_html(markup: str | bytes) -> LexborHTMLParser:
    """Bytes are read as UTF-8, with U+FFFD for what is invalid."""
    data = markup.encode(errors="replace") if isinstance(markup, str) else markup
    if len(data) > _SMALL and _many_tags_open(data) and _too_deep(data):
        raise Failure("page nested too deeply", f"over {MAX_DEPTH:,} blocks inside one another")
    # Rows sent without their table, as "load more" answers are, would lose their tags.
    return LexborHTMLParser(b"<table>" + data if _TABLE_PART.match(data) else data, options=_PLAIN)


def _many_tags_open(data: bytes) -> bool:
    """An estimate from samples, which clears most pages. It takes `<br>` for an open tag."""
    unclosed = 0
    for start in range(0, len(data), _STEP):
        sample = data[start : start + _SAMPLE]
        unclosed = max(0, unclosed + sample.count(b"<") - 2 * sample.count(b"</"))
        if unclosed * (_STEP // _SAMPLE) > MAX_DEPTH // 2:
            return True
    return False


def _too_deep(data: bytes) -> bool:
    stack: list[bytes] = []
    opened: Counter[bytes] = Counter()

    def close(name: bytes) -> None:
        while opened[name]:
            opened[last := stack.pop()] -= 1
            if last == name:
                return

    for token in _TOKEN.finditer(data):
        name = (token[3] or b"").lower()
        if name in (b"td", b"th", b"tr"):  # a cell closes whatever the last one left open
            while opened[b"table"] and stack[-1] != b"table":
                close(stack[-1])
        elif token[2]:
            close(name)
        elif name:
            stack.append(name)
            opened[name] += 1
            if len(stack) > MAX_DEPTH:
                return True
    return False

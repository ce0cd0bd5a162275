"""What counts as a URL in a cell. Without a scheme, only what starts like a host name does."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from crawler.http import urls

_SCHEME = re.compile(r"https?:/*", re.IGNORECASE)
_AUTHORITY = re.compile(r"([^/?#\s]*@)?[\w.%:\[\]-]+([/?#]|$)")
_BARE_HOST = re.compile(
    r"""( ([\w-]+\.)+ ([^\W\d_]{2,} | xn--[\w-]+) \.?    # shop.example
        | \d+\.\d+\.\d+\.\d+ | \[[\da-f:]+\] | localhost
        ) (:\d+)? ([/?\#]|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_REMARK = re.compile(r"\s+#.*")
_SECOND_URL = re.compile(r"\shttps?://", re.IGNORECASE)
_WRAPPING = {'"': '"', "'": "'", "<": ">", "“": "”"}
_INVISIBLE = "\ufeff\u200b\u200e\u200f"


class Record(NamedTuple):
    """A row of any kind of list."""

    line: int
    text: str
    cells: list[str]
    links: Mapping[int, str] = {}  # A spreadsheet's hyperlinks, by column.
    flaw: str = ""

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def url(self, column: int) -> str:
        """Raises ValueError. A hyperlink stands in for any text but a whole URL."""
        text = self.cell(column)
        return to_url(text if has_scheme(text) else self.links.get(column, text))

    def url_columns(self) -> list[int]:
        return [column for column in range(len(self.cells)) if self.has_url(column)]

    def has_url(self, column: int) -> bool:
        try:
            return bool(self.url(column))
        except ValueError:
            return False


def tidy(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def has_scheme(text: str) -> bool:
    return _SCHEME.match(text) is not None


def to_url(text: str) -> str:
    """Raises ValueError with a short reason."""
    if not text:
        raise ValueError("no URL")
    if _WRAPPING.get(text[0]) == text[-1]:
        text = text[1:-1].strip()
    if "#" in text:
        text = _REMARK.sub("", text)
    if scheme := _SCHEME.match(text):
        if not _AUTHORITY.match(text, scheme.end()):
            raise ValueError("not a valid URL")
    elif _BARE_HOST.match(text := text.removeprefix("//")):
        text = "https://" + text
    else:
        raise ValueError("not an http or https URL")
    if _SECOND_URL.search(text):
        raise ValueError("more than one URL")
    try:
        return urls.parse(text)
    except ValueError:
        raise ValueError("not a valid URL") from None

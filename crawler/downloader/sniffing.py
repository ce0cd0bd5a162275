"""Tells when a site has sent a web page, such as an error or a login, in place of a file."""

import re
from pathlib import PurePath

SAMPLE = 2048  # bytes of a file that are looked at

# Endings that never name a web page. Code and plain text are left out: a file of those kinds may
# hold markup, and a page about one is often named like it. So are .doc and .xls, which many sites
# export as HTML.
_NOT_PAGES = {
    ".avif", ".bmp", ".gif", ".heic", ".ico", ".jpeg", ".jpg", ".png", ".svg", ".tif", ".tiff",
    ".webp", ".avi", ".flac", ".m4a", ".mkv", ".mov", ".mp3", ".mp4", ".ogg", ".wav", ".webm",
    ".csv", ".docx", ".epub", ".json", ".jsonl", ".ods", ".odt", ".parquet", ".pdf", ".pptx",
    ".tsv", ".xlsx", ".xml", ".7z", ".apk", ".bz2", ".deb", ".dmg", ".exe", ".gz", ".iso", ".jar",
    ".msi", ".rar", ".rpm", ".tar", ".tgz", ".xz", ".zip", ".zst", ".otf", ".ttf", ".woff",
    ".woff2",
}  # fmt: skip
_XML = {".svg", ".xml"}
_MARKUP = re.compile(rb"(?:\xef\xbb\xbf)?\s*<[!?a-z]", re.IGNORECASE)
# After any BOM, XML declaration and comments, a tag with which web pages begin.
_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?(?>\s|<\?.*?>|<!--.*?-->)*+<(?:!doctype\s+html|html|head|body)[\s/>]",
    re.IGNORECASE | re.DOTALL,
)


def is_page_in_place_of(name: PurePath, start: bytes) -> bool:
    """Whether a file of this name, with these first bytes, is a web page that should not be one.

    The bytes decide, since sites label both error pages and files with the wrong Content-Type.
    """
    ending = name.suffix.lower()
    pattern = _PAGE if ending in _XML else _MARKUP
    return ending in _NOT_PAGES and bool(pattern.match(start[:SAMPLE]))

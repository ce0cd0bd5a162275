"""Form fields, and the three ways that browsers write them out."""

import hashlib
import mimetypes
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus

URLENCODED = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
PLAIN = "text/plain"

# A value is text, a number, bytes, a list of these, or None for no value.
FormData = Mapping[str, Any] | Iterable[tuple[str, Any]]
# A file is a path, or (file name, content), or (file name, content, content type).
File = str | Path | tuple[str, bytes] | tuple[str, bytes, str]
Files = Mapping[str, File | list[File]]

_LINE_BREAK = re.compile(r"\r\n?|\n")


class Upload(NamedTuple):
    filename: str
    content: bytes
    content_type: str = "application/octet-stream"


Field = tuple[str, str | bytes | Upload]


def as_pairs(formdata: FormData) -> list[tuple[str, Any]]:
    if isinstance(formdata, str | bytes):
        raise TypeError("formdata is a dict or a list of pairs. For ready-made text, use body=.")
    return list(formdata.items() if isinstance(formdata, Mapping) else formdata)


def as_fields(formdata: FormData) -> Iterator[Field]:
    for name, given in as_pairs(formdata):
        single = isinstance(given, str | bytes | Upload) or not isinstance(given, Iterable)
        if isinstance(given, Mapping):
            raise TypeError(f"The form field {name!r} is a dict. For JSON, use JsonRequest.")
        for value in [given] if single else given:
            if value is not None:
                yield str(name), value if isinstance(value, bytes | Upload) else str(value)


def as_uploads(files: Files) -> Iterator[Field]:
    for name, given in files.items():
        for file in given if isinstance(given, list) else [given]:
            if not isinstance(file, tuple):
                file = (Path(file).name, Path(file).read_bytes())
            guess = mimetypes.guess_type(file[0])[0] if len(file) == 2 else None
            yield name, Upload(file[0], file[1], guess) if guess else Upload(*file)


def _encode(text: str | bytes, encoding: str) -> bytes:
    if isinstance(text, bytes):
        return text
    return _LINE_BREAK.sub("\r\n", text).encode(encoding, "xmlcharrefreplace")


def _encoded(fields: list[Field], encoding: str) -> Iterator[tuple[bytes, bytes]]:
    for name, value in fields:
        text = value.filename if isinstance(value, Upload) else value
        yield _encode(name, encoding), _encode(text, encoding)


def urlencoded(fields: list[Field], encoding: str) -> str:
    pairs = _encoded(fields, encoding)
    return "&".join(f"{quote_plus(name, '*')}={quote_plus(value, '*')}" for name, value in pairs)


def plain(fields: list[Field], encoding: str) -> bytes:
    return b"".join(b"%b=%b\r\n" % pair for pair in _encoded(fields, encoding))


def multipart(fields: list[Field], encoding: str) -> tuple[bytes, str]:
    """The body and its boundary."""

    def quoted(text: str) -> bytes:
        raw = _encode(text, encoding)
        return b'"%b"' % raw.replace(b'"', b"%22").replace(b"\r\n", b"%0D%0A")

    parts = []
    for name, value in fields:
        head = b"Content-Disposition: form-data; name=" + quoted(name)
        if isinstance(value, Upload):
            head += b"; filename=" + quoted(value.filename)
            head += b"\r\nContent-Type: " + value.content_type.encode()
            value = value.content
        parts.append(b"%b\r\n\r\n%b\r\n" % (head, _encode(value, encoding)))
    # The body is part of the duplicate key, so the same fields must give the same boundary.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:32]
    line = b"--" + boundary.encode()
    return b"".join(b"%b\r\n%b" % (line, part) for part in parts) + line + b"--\r\n", boundary

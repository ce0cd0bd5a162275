"""Prepares a robots.txt for the parser, so that its groups match as RFC 9309 says."""

import re

LONGEST_FILE = 512 * 1024  # what follows is ignored, as the standard allows
OURS = "ours"  # the agent to ask the parser about

_TOKEN = re.compile(r"[a-z][\w-]*", re.I | re.A)
_COMPATIBLE = re.compile(r"compatible;\s*(?!MSIE)([a-z][\w-]*)", re.I | re.A)
_NAMES_A_BOT = re.compile(r"bot|crawl|spider", re.I)
_AGENT_LINE = re.compile(rb"^[ \t]*user[- ]?agent[ \t]*[: \t][ \t]*([^#\n]*)", re.I | re.M)


def product_token(user_agent: str) -> str:
    """The name that a User-Agent goes by. "Mozilla" is that only for want of another."""
    first, *others = _TOKEN.findall(re.sub(r"\S+://\S+|\S+@\S+", "", user_agent)) or [""]
    if first != "Mozilla":
        return str(first)
    compatible = _COMPATIBLE.search(user_agent)
    return compatible[1] if compatible else next(filter(_NAMES_A_BOT.search, others), first)


def for_agent(body: bytes, user_agent: str) -> bytes:
    """The file within its limit, with each group named OURS, "*" or neither.

    The parser takes a group's name for a prefix, so that "Crawl" would capture "crawler".
    """
    token = product_token(user_agent).lower()
    text = re.sub(rb"\r\n?", b"\n", body[:LONGEST_FILE].removeprefix(b"\xef\xbb\xbf"))
    if len(body) > LONGEST_FILE:
        text = text.rpartition(b"\n")[0]

    def renamed(line: re.Match[bytes]) -> bytes:
        name = line[1].decode("latin-1").strip()
        if name.split()[:1] == ["*"]:
            return b"User-agent: *"
        found = _TOKEN.match(name.lstrip("*"))
        return b"User-agent: " + (OURS.encode() if found and found[0].lower() == token else b"x")

    return _AGENT_LINE.sub(renamed, text)

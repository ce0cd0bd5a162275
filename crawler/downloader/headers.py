"""The headers of one attempt. Later wins: ours, the domain's, the middleware's, the request's."""

from collections.abc import Mapping

import can_ada

from crawler.downloader.named_hosts import NamedHosts
from crawler.frontier import Attempt
from crawler.http import urls
from crawler.http.compression import ACCEPT_ENCODING
from crawler.http.headers import RawHeaders, basic_login
from crawler.http.request import options_of
from crawler.settings import DomainSettings, Settings

_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
_Lines = dict[bytes, tuple[bytes, bytes]]  # by lower-case name


class HeaderBuilder:
    def __init__(self, settings: Settings, hosts: NamedHosts) -> None:
        self._settings, self._hosts = settings, hosts
        self._by_rule = {id(rule): self._of_rule(rule) for rule in settings.domains.values()}

    async def build(self, attempt: Attempt, url: can_ada.URL) -> RawHeaders:
        entry, request = attempt.entry, attempt.request
        public, secret = self._by_rule[id(attempt.domain.rule)]
        lines: _Lines = {b"host": (b"Host", url.host.encode()), **public}
        if secret and await self._may_send_secrets(attempt):
            lines |= secret
        if entry.referrer and (referer := urls.referer(entry.referrer, request.url)):
            lines.setdefault(b"referer", (b"Referer", referer.encode()))
        if url.has_credentials():
            lines[b"authorization"] = (b"Authorization", basic_login(url.username, url.password))
        if attempt.headers:
            lines |= _lines(attempt.headers)
        if "headers" in options_of(request):
            lines |= {name.lower(): (name, value) for name, value in request.headers.raw}
        if request.body or request.method not in ("GET", "HEAD", "OPTIONS", "TRACE"):
            lines[b"content-length"] = (b"Content-Length", b"%d" % len(request.body))
        if attempt.cookies:
            given = lines.get(b"cookie", (b"", b""))[1]
            lines[b"cookie"] = (b"Cookie", _join_cookies(given, attempt.cookies))
        return list(lines.values())

    async def _may_send_secrets(self, attempt: Attempt) -> bool:
        entry, domain = attempt.entry, attempt.domain.name
        if not entry.purpose.own_site:
            return False
        by_user = entry.purpose.trusted and not entry.history
        return by_user or await self._hosts.may_carry_secrets(attempt.request.url, domain)

    def _of_rule(self, rule: DomainSettings) -> tuple[_Lines, _Lines]:
        ours = {
            "User-Agent": rule.user_agent,
            "Accept": _ACCEPT,
            "Accept-Encoding": ACCEPT_ENCODING,
        }
        secret = {k: v for k, v in rule.headers.items() if self._settings.holds_secret(v)}
        public = {k: v for k, v in rule.headers.items() if k not in secret}
        return _lines(ours) | _lines(public), _lines(secret)


def _lines(headers: Mapping[str, str | bytes]) -> _Lines:
    return {
        name.lower().encode(): (name.encode(), value.encode() if isinstance(value, str) else value)
        for name, value in headers.items()
    }


def _join_cookies(given: bytes, from_jar: bytes) -> bytes:
    """Merge the jar's cookies into the user's own Cookie header, which wins name by name."""
    if not given:
        return from_jar
    names = {pair.strip().partition(b"=")[0] for pair in given.split(b";")}
    others = (pair for pair in from_jar.split(b"; ") if pair.partition(b"=")[0] not in names)
    return b"; ".join([given, *others])

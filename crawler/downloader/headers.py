"""The headers of one attempt. Later wins: ours, the domain's, the middleware's, the request's."""

import base64
from urllib.parse import unquote_to_bytes

import can_ada
import httpx

from crawler.downloader.guard import Guard
from crawler.http import urls
from crawler.http.compression import ACCEPT_ENCODING
from crawler.scheduler import Attempt, Purpose
from crawler.settings import DomainSettings, Settings

_ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
_Lines = dict[str, tuple[str, str | bytes]]  # by lower-case name


class HeaderBuilder:
    def __init__(self, settings: Settings, guard: Guard) -> None:
        self._settings, self._guard = settings, guard
        self._by_rule = {id(rule): self._of_rule(rule) for rule in settings.domains.values()}

    async def build(self, attempt: Attempt, url: can_ada.URL) -> httpx.Headers:
        ticket, request = attempt.ticket, attempt.request
        public, secret = self._by_rule[id(attempt.domain.rule)]
        lines: _Lines = {"host": ("Host", url.host), **public}
        if secret and await self._may_send_secrets(attempt):
            lines |= secret
        if ticket.referrer and (referer := urls.referer(ticket.referrer, request.url)):
            lines.setdefault("referer", ("Referer", referer))
        if url.has_credentials():
            login = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password}"))
            lines["authorization"] = ("Authorization", b"Basic " + login)
        for name, value in attempt.headers.items():
            lines[name.lower()] = (name, value)
        if "headers" in vars(request):
            lines |= {k.decode().lower(): (k.decode(), v) for k, v in request.headers.raw}
        if request.body or request.method in ("POST", "PUT", "PATCH"):
            lines["content-length"] = ("Content-Length", str(len(request.body)))
        if attempt.cookies:
            given = lines.get("cookie", ("", b""))[1]
            given = given.encode() if isinstance(given, str) else given
            lines["cookie"] = ("Cookie", _join_cookies(given, attempt.cookies))
        return httpx.Headers(list(lines.values()), encoding="utf-8")  # type: ignore[arg-type]

    async def _may_send_secrets(self, attempt: Attempt) -> bool:
        ticket, domain = attempt.ticket, attempt.domain.name
        # A middleware may have pointed the request elsewhere.
        at_home = self._settings.domain_of(urls.host(attempt.request.url)) == domain
        if not at_home or ticket.purpose is Purpose.FOREIGN_ASSET:
            return False
        by_user = ticket.purpose is Purpose.LOGIN and not ticket.history
        return by_user or await self._guard.may_carry_secrets(attempt.request.url, domain)

    def _of_rule(self, rule: DomainSettings) -> tuple[_Lines, _Lines]:
        ours = {
            "User-Agent": rule.user_agent,
            "Accept": _ACCEPT,
            "Accept-Encoding": ACCEPT_ENCODING,
        }
        public: _Lines = {}
        secret: _Lines = {}
        for name, value in [*ours.items(), *rule.headers.items()]:
            is_secret = name in rule.headers and self._settings.holds_secret(value)
            (secret if is_secret else public)[name.lower()] = (name, value)
        return public, secret


def _join_cookies(given: bytes, from_jar: bytes) -> bytes:
    """A Cookie header that the user wrote wins over the jar, name by name."""
    if not given:
        return from_jar
    names = {pair.strip().partition(b"=")[0] for pair in given.split(b";")}
    others = (pair for pair in from_jar.split(b"; ") if pair.partition(b"=")[0] not in names)
    return b"; ".join([given, *others])

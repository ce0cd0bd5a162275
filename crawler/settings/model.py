"""Every setting, with its default. The tables in docs/settings.md are checked against this."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ByteSize, ConfigDict, Field

from crawler import __version__
from crawler.http import urls
from crawler.settings.values import (
    Count,
    Headers,
    Names,
    Proxies,
    Rate,
    Seconds,
    Share,
    Size,
    Text,
    Transport,
)

KeyPath = tuple[str, ...]
Given = Mapping[KeyPath, tuple[Any, str]]  # each value as it was written, and its source

_SHORTEST_SECRET = 4
_PLACEHOLDER = re.compile(r"\*\*\*\w+\.\d\*\*\*")  # for a secret in a stored request
_CONFIG = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class DomainSettings(BaseModel):
    model_config = _CONFIG

    concurrency: Count = Field(default=8, gt=0)
    rate: Rate | None = None
    delay: Seconds = 0
    adaptive: bool = True
    timeout: Seconds = Field(default=30, gt=0)
    retries: Count = Field(default=3, ge=0)
    patience: Seconds = 600
    idempotent: bool = False
    max_size: Size = Field(default=ByteSize(64_000_000), gt=0)
    max_file_size: Size = Field(default=ByteSize(10_000_000_000), gt=0)
    robots: bool = True
    user_agent: Text = f"crawler/{__version__}"
    headers: Headers = Field(default={}, repr=False)
    proxy: Proxies = Field(default=(), repr=False)
    verify: bool | str = Field(default=True, union_mode="left_to_right")
    client_cert: Names = Field(default=(), max_length=2)
    http2: bool = False
    transport: Transport = "aiohttp"
    render: bool = False

    @property
    def interval(self) -> float:
        """The least time between two starts."""
        return max(self.delay, 1 / self.rate if self.rate else 0)


@dataclass(frozen=True)
class Provenance:
    """Where the settings came from, and which parts of them must never be shown."""

    root: Path = field(default_factory=Path.cwd)
    given: Given = field(default_factory=dict)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)

    def sources(self, *prefix: str) -> set[str]:
        return {source for path, (_, source) in self.given.items() if path[: len(prefix)] == prefix}


class Settings(BaseModel):
    model_config = _CONFIG

    concurrency: Count = Field(default=256, gt=0)
    output: Names = ("output/{spider}-{time}.jsonl",)
    formats: dict[str, str] = {}
    files: Text | None = None
    pipelines: Names = ()
    middleware: Names = ()
    tolerate: Share = 0
    min_items: Count = Field(default=1, ge=0)
    keep_jobs: Count = Field(default=3, gt=0)
    max_depth: Count | None = Field(default=None, ge=0)
    max_time: Seconds | None = None
    callback_timeout: Seconds = Field(default=600, gt=0)
    parallel_callbacks: bool = False
    allow_private: bool = False
    browser: Text | None = None
    domains: dict[str, DomainSettings] = {"default": DomainSettings()}

    _provenance: Provenance

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    @property
    def root(self) -> Path:
        return self._provenance.root

    def domain_of(self, host: str) -> str:
        """The name of the budget that a host draws on: its longest rule, or else itself."""
        return next((name for name in urls.parents(host) if name in self.domains), host)

    def rule(self, domain: str) -> DomainSettings:
        return self.domains.get(domain) or self.domains["default"]

    def hide(self, values: Iterable[str]) -> None:
        """Treat these as secrets too, as they are and as repr() or a URL spells them.

        Very short ones are left out: they would match all over a message, and hide nothing.
        """
        spellings = {
            spelling
            for value in values
            if len(value) >= _SHORTEST_SECRET
            for spelling in (value, repr(value)[1:-1], *urls.escaped_forms(value))
        }
        self._provenance = replace(self._provenance, secrets=self._provenance.secrets | spellings)

    def holds_secret(self, text: str) -> bool:
        return any(secret in text for secret in self._provenance.secrets)

    def redact(self, text: str) -> str:
        for secret in sorted(self._provenance.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return urls.without_password(_PLACEHOLDER.sub("***", text))


TOP_KEYS = list(Settings.model_fields)
DOMAIN_KEYS = list(DomainSettings.model_fields)

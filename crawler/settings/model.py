"""Every setting, with its default. The tables in docs/settings.md are checked against this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ByteSize, ConfigDict, Field

from crawler import __version__
from crawler.http import urls
from crawler.settings.values import Headers, Names, Proxies, Rate, Seconds

_CONFIG = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class DomainSettings(BaseModel):
    model_config = _CONFIG

    concurrency: int = Field(default=8, gt=0)
    rate: Rate | None = None
    delay: Seconds = 0
    adaptive: bool = True
    timeout: Seconds = Field(default=30, gt=0)
    retries: int = Field(default=3, ge=0)
    patience: Seconds = 600
    idempotent: bool = False
    max_size: ByteSize = Field(default=ByteSize(64_000_000), gt=0)
    max_file_size: ByteSize = Field(default=ByteSize(10_000_000_000), gt=0)
    robots: bool = True
    user_agent: str = f"crawler/{__version__}"
    headers: Headers = Field(default={}, repr=False)
    proxy: Proxies = Field(default=(), repr=False)
    verify: bool | str = Field(default=True, union_mode="left_to_right")
    client_cert: Names = Field(default=(), max_length=2)
    http2: bool = False
    transport: str = "aiohttp"
    render: bool = False

    @property
    def interval(self) -> float:
        """The least time between two starts."""
        return max(self.delay, 1 / self.rate if self.rate else 0)


@dataclass(frozen=True)
class Provenance:
    """Where the settings came from, and which parts of them must never be shown."""

    root: Path = field(default_factory=Path.cwd)
    given: Mapping[tuple[str, ...], tuple[object, str]] = field(default_factory=dict)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)


class Settings(BaseModel):
    model_config = _CONFIG

    concurrency: int = Field(default=256, gt=0)
    output: Names = ("output/{spider}-{time}.jsonl",)
    formats: dict[str, str] = {}
    files: str | None = None
    pipelines: Names = ()
    middleware: Names = ()
    tolerate: float = Field(default=0, ge=0, le=1)
    min_items: int = Field(default=1, ge=0)
    keep_jobs: int = Field(default=3, gt=0)
    max_depth: int | None = Field(default=None, ge=0)
    max_time: Seconds | None = None
    parallel_callbacks: bool = False
    allow_private: bool = False
    browser: str | None = None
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

    def holds_secret(self, text: str) -> bool:
        return any(secret in text for secret in self._provenance.secrets)

    def redact(self, text: str) -> str:
        for secret in sorted(self._provenance.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return urls.without_password(text)

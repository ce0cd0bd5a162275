"""Keeps secret -a values out of stored requests. Every run is given those values again."""

import json
import re
from collections.abc import Mapping

from crawler.http import urls
from crawler.store import values
from crawler.store.batch import CommitResult, RedirectTarget, WriteBatch
from crawler.store.database import Row
from crawler.store.shared_state import Shared

# A shorter value may stand in a URL by chance, and would be changed there along with the argument.
_SHORTEST = 6


class _Replacer:
    """Replaces each of some texts by its counterpart, in one pass and the longest first."""

    def __init__(self, counterparts: Mapping[str, str]) -> None:
        self._counterparts = counterparts
        longest_first = sorted(counterparts, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def in_text[Text: (str, str | None)](self, text: Text) -> Text:
        return text and self._pattern.sub(lambda found: self._counterparts[found[0]], text)

    def in_json[Text: (str, str | None)](self, text: Text) -> Text:
        return text and values.change_texts(text, self.in_text)


class SecretArguments:
    """The last participant in each commit. It swaps the values for placeholders, and back."""

    def __init__(self, arguments: Mapping[str, str]) -> None:
        spellings = {
            f"***{name}.{n}***": spelling
            for name, value in arguments.items()
            if len(value) >= _SHORTEST
            for n, spelling in enumerate(_spellings(value))
        }
        self.has_any = bool(spellings)
        # Of equal spellings the first counts. A placeholder stays, in case it is hidden again.
        placeholders = {spelling: name for name, spelling in reversed(spellings.items())}
        self._hide = _Replacer(placeholders | {name: name for name in spellings})
        self._show = _Replacer(spellings)
        self._targets: dict[RedirectTarget, RedirectTarget] = {}  # as they were, by as they went

    def prepare(self, batch: WriteBatch, now: float, full: bool) -> None:
        hide, in_json, pages = self._hide.in_text, self._hide.in_json, batch.pages
        batch.added = [
            row._replace(key=hide(row.key), url=hide(row.url), serialized=in_json(row.serialized))
            for row in batch.added
        ]
        batch.links = [(source, hide(key)) for source, key in batch.links]
        for id, update in batch.updated.items():
            batch.updated[id] = update._replace(retry_state=in_json(update.retry_state))
        pages.finished = [
            row._replace(retry_state=in_json(row.retry_state), final_url=hide(row.final_url))
            for row in pages.finished
        ]
        self._targets = {
            t._replace(key=hide(t.key), url=hide(t.url), serialized=in_json(t.serialized)): t
            for t in batch.redirect_targets
        }
        batch.redirect_targets = list(self._targets)
        for (kind, name), state in batch.shared.items():
            if kind == Shared.DOMAIN:
                batch.shared[kind, name] = in_json(state)

    def apply(self, result: CommitResult, now: float) -> None:
        in_json = self._show.in_json
        result.verdicts = {self._targets[t]: verdict for t, verdict in result.verdicts.items()}
        for domain, lease in result.leased.items():
            rows = [self._shown(row) for row in lease.rows]
            result.leased[domain] = lease._replace(
                domain_state=in_json(lease.domain_state), rows=rows
            )
        result.shared = [
            (kind, name, in_json(value) if kind == Shared.DOMAIN else value)
            for kind, name, value in result.shared
        ]

    def _shown(self, row: Row) -> Row:
        show, in_json = self._show.in_text, self._show.in_json
        id, url, serialized, priority, depth, referrer, retry_state = row
        return (
            id,
            show(url),
            in_json(serialized),
            priority,
            depth,
            show(referrer),
            in_json(retry_state),
        )


def _spellings(value: str) -> list[str]:
    """How a value may stand in a URL, a form, a JSON body or a stored header."""
    in_header = value.encode(errors="surrogateescape").decode("latin-1")
    return [value, *urls.escaped_forms(value), json.dumps(value)[1:-1], in_header]

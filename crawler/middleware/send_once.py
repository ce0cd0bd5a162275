"""A request that may change something is marked in the store before it leaves, so that after a
crash it is known as "outcome unknown" instead of being sent twice."""

from collections.abc import Awaitable

from crawler.http.request import is_repeatable
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.scheduler import Attempt
from crawler.store.batch import RequestUpdate
from crawler.store.ledger import Ledger
from crawler.store.states import RequestState


def may_repeat(attempt: Attempt) -> bool:
    request = attempt.request
    return is_repeatable(request.method, request.idempotent or attempt.domain.rule.idempotent)


class SendOnce:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def __call__(self, call_next: Next, attempt: Attempt) -> Awaitable[Response]:
        if may_repeat(attempt) or not attempt.ticket.id:
            return call_next(attempt)
        return self._mark_and_send(call_next, attempt)

    async def _mark_and_send(self, call_next: Next, attempt: Attempt) -> Response:
        ticket = attempt.ticket
        moved = RequestUpdate(ticket.id, RequestState.SENDING, attempt.domain.name, ticket.trail())
        self._ledger.move(moved, ticket.priority)
        await self._ledger.commit()
        return await call_next(attempt)

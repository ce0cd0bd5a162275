"""Runs a user's own middleware, which deals in requests and responses alone."""

from collections.abc import Awaitable, Callable
from functools import partial

from crawler import usercode
from crawler.errors import CannotContinue, InternalError
from crawler.frontier import Attempt
from crawler.http.request import Request, current_fetch, normalize
from crawler.http.response import Response
from crawler.middleware import Next
from crawler.middleware.slots import Slots
from crawler.outcomes import ENDINGS

CustomMiddleware = Callable[
    [Request, Callable[[Request], Awaitable[Response]]], Awaitable[Response]
]

_PASSED_ON = (*ENDINGS, CannotContinue)


class UsersMiddleware:
    def __init__(self, custom: CustomMiddleware, slots: Slots) -> None:
        self._custom, self._slots = custom, slots

    async def __call__(self, call_next: Next, attempt: Attempt) -> Response:
        original = attempt.request

        async def send(request: Request) -> Response:
            attempt.request = normalize(request)  # so that a slip in it is raised as the user's
            try:
                return await call_next(attempt)
            except _PASSED_ON:
                raise
            except Exception as error:
                raise InternalError(error) from error

        token = current_fetch.set(partial(self._slots.fetch, attempt))
        try:
            # A copy, so that what it adds (a signature, a token) is not stored with a redirect.
            response = await self._custom(original.replace(), send)
            if not isinstance(response, Response):
                raise TypeError(f"A middleware must return a Response, not {response!r:.50}.")
        except _PASSED_ON:
            raise
        except BaseException as error:
            usercode.raise_if_interrupted(error)
            raise usercode.failure_from(error) from error
        finally:
            current_fetch.reset(token)
            sent, attempt.request = attempt.request, original
        original.meta.update(sent.meta)
        response.request = original
        return response

"""Users' code: finding it by name, telling its kind, and saying where it went wrong."""

import asyncio
import contextlib
import inspect
import sysconfig
import traceback
from annotationlib import Format
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import dropwhile
from pathlib import Path
from types import FrameType
from typing import Any

from crawler.errors import Failure, Stuck, UsageError, suggestion

type Place = tuple[FrameType, int]  # and a line in it

ASYNC_FLAGS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_LIBRARIES = (
    str(Path(__file__).parent) + "/",
    *(sysconfig.get_path(name) + "/" for name in ("stdlib", "purelib", "platlib")),
    "<frozen",
    "<string>",  # methods that dataclasses and namedtuple generate
)


class Abandoned(asyncio.CancelledError):
    """Raised inside user code that still blocks the event loop when the crawl must stop."""


class CallbackTimeout(BaseException):
    """Raised inside user code that has made no progress for `callback_timeout`."""


def raise_if_interrupted(error: BaseException) -> None:
    """Raise an error again if it is the crawl or Python stopping it, and not user code going wrong.

    Call it under `except BaseException`. What is left includes sys.exit(), which must not end the
    process, and a CancelledError from something that the code awaited.
    """
    if isinstance(error, Abandoned | CallbackTimeout | GeneratorExit | KeyboardInterrupt):
        raise error
    if isinstance(error, asyncio.CancelledError):
        with contextlib.suppress(RuntimeError):  # in a thread, there is no task to cancel
            if (task := asyncio.current_task()) and task.cancelling():
                raise error


def is_async(function: Any) -> bool:
    """Whether it is an `async def`. It is asked for every page, and `inspect` is slow."""
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None)
    return bool(code and code.co_flags & ASYNC_FLAGS)


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A function's parameters, even if they are annotated with names that only a checker has."""
    return dict(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def is_users(filename: str) -> bool:
    return filename.startswith(("/", "<")) and not filename.startswith(_LIBRARIES)


def place_of(error: BaseException) -> str:
    """The file and line of the innermost user code that the error passed through, or nothing."""
    if isinstance(error, SyntaxError) and error.filename and is_users(error.filename):
        return f"{Path(error.filename).name}:{error.lineno}"
    return place_in(list(traceback.walk_tb(error.__traceback__)))


def place_in(stack: list[Place]) -> str:
    """The same for a stack, which has its outermost place first."""
    places = ((frame.f_code.co_filename, line) for frame, line in reversed(stack))
    return next((f"{Path(file).name}:{line}" for file, line in places if is_users(file)), "")


def one_line(error: BaseException) -> str:
    if isinstance(error, Stuck):
        return error.cause
    return f"{_kind_and_place(error)}: {error}"


def _kind_and_place(error: BaseException) -> str:
    kind, place = type(error).__name__, place_of(error)
    return f"{kind} in {place}" if place else kind


def failure_from(error: BaseException) -> Failure:
    """The loss that an exception causes. The same fault on many pages has the same cause."""
    if isinstance(error, Failure):
        return Failure(error.cause, error.detail)
    place = place_of(error)
    summary = traceback.TracebackException.from_exception(error)
    while place and len(summary.stack) > 1 and not is_users(summary.stack[0].filename):
        del summary.stack[0]
    return Failure(_kind_and_place(error), "".join(summary.format()))


def timed_out(stack: list[Place], is_stopping: bool) -> Stuck:
    """The loss for user code that was given up where it stood."""
    place = place_in(stack)
    shown = dropwhile(lambda each: place and not is_users(each[0].f_code.co_filename), stack)
    detail = "".join(traceback.StackSummary.extract(shown).format())
    remark = "the run had to stop" if is_stopping else "see `callback_timeout`"
    return Stuck(f"no progress in {place or 'a library'} ({remark})", detail)


def load(name: str, setting: str) -> Any:
    """What a setting such as "pipelines.prices.Clean" names."""
    module_name, _, attribute = name.replace(":", ".").rpartition(".")
    if not module_name:
        raise UsageError(f"{setting}: write {name!r} in full, as folder.module.Name.")
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            file = module_name.replace(".", "/") + ".py"
            raise UsageError(
                f"{setting}: {name} needs the file {file}, which is missing."
            ) from None
        raise UsageError(f"{setting}: cannot import {name}. {one_line(error)}") from None
    if not hasattr(module, attribute):
        hint = suggestion(attribute, dir(module))
        raise UsageError(f"{setting}: {module_name} has no {attribute}.{hint}")
    return getattr(module, attribute)


def create(name: str, setting: str) -> Any:
    kind = load(name, setting)
    try:
        return kind() if isinstance(kind, type) else kind
    except (Exception, SystemExit) as error:
        raise UsageError(f"{setting}: cannot create {name}. {one_line(error)}") from None

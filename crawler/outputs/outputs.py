"""All the outputs of a job. One that fails stops the crawl, but the others are still closed."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from crawler.errors import CannotContinue, UsageError
from crawler.outputs import disk
from crawler.outputs.base import (
    STDOUT,
    FileOutput,
    ItemLog,
    Output,
    Refused,
    Stream,
    Target,
    Unwritten,
)
from crawler.outputs.batch import BatchOutput
from crawler.outputs.formats import Format
from crawler.outputs.stdout import Stdout
from crawler.outputs.streaming import StreamingOutput
from crawler.outputs.targets import check, find_format, load


class Outputs:
    def __init__(
        self, targets: Sequence[Target], log: ItemLog, formats: Mapping[str, type[Format]] = {}
    ) -> None:
        self._targets = targets
        self._log = log
        self._formats = formats
        self._outputs: list[Output] = []
        self._streams: list[Stream] = []
        self._locks = ExitStack()
        self._step: asyncio.Task[bool] | None = None
        self._log_end = 0
        self._closed = False
        self.outdated: set[str] = set()

    @property
    def position(self) -> int:
        """The item that the streams have reached, or the log's end if there are none."""
        return min((stream.position for stream in self._streams), default=self._log_end)

    @property
    def written(self) -> dict[str, int]:
        """The last item that each output holds."""
        return {output.target.path: output.position for output in self._outputs}

    def mark_outdated(self, paths: Iterable[str]) -> None:
        """Say which outputs hold items that have changed since. Closing may renew them."""
        self.outdated = set(paths)
        for output in self._outputs:
            output.is_outdated = output.target.path in self.outdated

    async def open(self) -> None:
        """Raises UsageError for a file that this job must not write, and then holds nothing."""
        check(self._targets, self._formats)
        outputs = [self._output_for(target) for target in self._targets]
        with ExitStack() as locks:
            for output in outputs:
                with _explained(output, refusal=UsageError):
                    if isinstance(output, FileOutput):
                        locks.callback((await asyncio.to_thread(disk.Lock, output.path)).release)
                    await output.open()
            self._locks = locks.pop_all()
        self._outputs = outputs
        self._streams = [output for output in outputs if isinstance(output, Stream)]
        self._log_end = max((output.position for output in outputs), default=0)

    async def catch_up(self) -> None:
        """Bring the streams to the log's end. Safe to cancel: a write that has begun goes on."""
        while not self._closed:
            if self._step and not self._step.done():
                await asyncio.shield(self._step)
                continue
            self._step = asyncio.create_task(self._advance())
            if not await asyncio.shield(self._step):
                return

    def hurry(self, seconds: float) -> None:
        """From now on, wait no longer than this in all for the reader of standard output."""
        for stream in self._streams:
            if isinstance(stream, Stdout):
                stream.patience = min(stream.patience, seconds)

    async def close(self, finished: bool) -> list[Unwritten]:
        """Complete every file. Returns all the items missing from them, earlier runs' too."""
        self._closed = True
        outputs, self._outputs = self._outputs, []
        unwritten: list[Unwritten] = []
        problems = []
        with self._locks:
            if self._step:  # If it fails, closing meets the same problem and reports it.
                await asyncio.gather(self._step, return_exceptions=True)
            # Standard output is last, since its reader may keep us waiting.
            for output in sorted(outputs, key=lambda output: isinstance(output, Stdout)):
                try:
                    with _explained(output):
                        unwritten += await output.close(finished)
                    if not output.is_outdated:
                        self.outdated.discard(output.target.path)
                except CannotContinue as problem:
                    problems.append(problem)
        if problems:
            raise CannotContinue("\n".join(map(str, problems))) from problems[0]
        return unwritten

    async def _advance(self) -> bool:
        if not self._streams:
            items = await self._log.items_after(self._log_end)
            self._log_end += len(items)
            return bool(items)
        moved = False
        for stream in self._streams:
            with _explained(stream):
                moved |= await stream.advance()
        return moved

    def _output_for(self, target: Target) -> Output:
        if target.path == STDOUT:
            return Stdout(target, self._log)
        if kind := find_format(target.path, self._formats):
            return BatchOutput(target, self._log, load(kind))
        return StreamingOutput(target, self._log)


@contextmanager
def _explained(output: Output, refusal: type[Exception] = CannotContinue) -> Iterator[None]:
    name = "standard output" if isinstance(output, Stdout) else output.target.path
    try:
        yield
    except CannotContinue:
        raise
    except Refused as error:
        raise refusal(str(error)) from error
    except BrokenPipeError as error:
        raise CannotContinue(f"The program that reads {name} has closed it.") from error
    except (Exception, SystemExit) as error:
        # Libraries wrap a full disk in their own exceptions, and a user's format may raise any.
        why = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise CannotContinue(
            f"Cannot write {name}: {why}. The items are kept in the job."
        ) from error

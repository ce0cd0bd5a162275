"""The states of a stored request. Every statement that changes one is in this file.

    from              to                      when
    QUEUED            LEASED                  a worker takes it                      lease
    LEASED            SENDING                 it must not be sent twice, and leaves  update
    SENDING           LEASED                  it waits for another attempt           update
    LEASED, SENDING   QUEUED                  its worker hands it back               update
    LEASED, SENDING   DONE, SKIPPED, LOST     its page is committed                  finish
    LEASED            HELD                    the same, but it may be a gate         finish
    HELD              DONE, SKIPPED, LOST     it has not proved to be one            end_holds
    HELD, or final    QUEUED                  it has, or a skip proves to be wrong   queue_again
    SKIPPED           QUEUED                  a nearer page links to it              replace_skipped
    LEASED            QUEUED                  its worker has left or died            release
    SENDING           LOST                    the same                               release
    QUEUED            SKIPPED                 the job was closed early               skip_queued
    DONE, SKIPPED     LOST                    it met a block, in job format 1        lose_redirected
    LOST              QUEUED                  `crawler retry`                        requeue

A row is inserted as QUEUED, or as SKIPPED or LOST if it will not be fetched. Two kinds of row are
not requests. The one that stands for the spider's start() is leased like any other, and ends as
STARTED in place of DONE. An ALIAS reserves the URL that its parent was redirected to. It is a
DOUBTFUL_ALIAS until some request asks for that page in its own right (confirm_alias).

Each function needs a transaction, and leaves the job's counts to its caller.
"""

from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from crawler.store.database import Database, pack

if TYPE_CHECKING:
    from crawler.store.batch import FinishedRequest, NewRequest, RequestUpdate


class RequestState(StrEnum):
    QUEUED = "queued"
    LEASED = "leased"
    SENDING = "sending"
    HELD = "held"
    DONE = "done"
    SKIPPED = "skipped"
    LOST = "lost"
    STARTED = "started"
    ALIAS = "alias"
    DOUBTFUL_ALIAS = "doubtful alias"


FINAL = (RequestState.DONE, RequestState.SKIPPED, RequestState.LOST)
ALIASES = (RequestState.ALIAS, RequestState.DOUBTFUL_ALIAS)
UNKNOWN_OUTCOME = "outcome unknown (it may have been sent; `idempotent` allows sending it again)"


def is_in(*states: RequestState) -> str:
    """An SQL condition. It has literals, since a partial index does not match a parameter."""
    literals = ", ".join(f"'{state}'" for state in states)
    return f"state = {literals}" if len(states) == 1 else f"state IN ({literals})"


IS_QUEUED = is_in(RequestState.QUEUED)


def lease(database: Database, ids: Collection[int], worker: int) -> None:
    database.execute(
        "UPDATE requests SET state = ?, worker = ? "
        f"FROM {database.unpack('id BIGINT')} AS new WHERE requests.id = new.id",
        RequestState.LEASED,
        worker,
        pack([(id,) for id in ids]),
    )


def update(database: Database, rows: Collection[RequestUpdate]) -> None:
    database.execute(
        "UPDATE requests SET state = new.state, domain = new.domain, trail = new.trail, "
        f"worker = CASE WHEN new.{IS_QUEUED} THEN NULL ELSE worker END "
        f"FROM {database.unpack('id BIGINT, state TEXT, domain TEXT, trail TEXT')} AS new "
        "WHERE requests.id = new.id",
        pack(list(rows)),
    )


def finish(database: Database, rows: Collection[FinishedRequest]) -> None:
    columns = "id BIGINT, state TEXT, trail TEXT, landed TEXT, cause TEXT, detail TEXT"
    database.execute(
        "UPDATE requests SET worker = NULL, state = new.state, trail = new.trail, "
        "landed = new.landed, cause = new.cause, detail = new.detail "
        f"FROM {database.unpack(columns)} AS new WHERE requests.id = new.id",
        pack(rows),
    )


def end_holds(database: Database, rows: Collection[tuple[int, str]]) -> None:
    """Give each held request, by its id, its final state."""
    set_column(database, "state TEXT", rows)


def queue_again(database: Database, rows: Collection[tuple[int, str | None]]) -> None:
    """Queue each request that has ended, by its id, with a new retry state."""
    database.execute(
        "UPDATE requests SET state = ?, trail = new.trail, landed = NULL, cause = NULL, "
        f"detail = NULL FROM {database.unpack('id BIGINT, trail TEXT')} AS new "
        "WHERE requests.id = new.id",
        RequestState.QUEUED,
        pack(rows),
    )


def replace_skipped(database: Database, new: NewRequest, cause: str) -> bool:
    """Queue a request in the row of one with its key that was skipped for this cause, if any."""
    return bool(
        database.execute(
            "UPDATE requests SET state = ?, cause = NULL, url = ?, priority = ?, depth = ?, "
            "parent = ?, recipe = ? WHERE key = ? AND cause = ?",
            RequestState.QUEUED,
            new.url,
            new.priority,
            new.depth,
            new.parent,
            new.serialized,
            new.key,
            cause,
        )
    )


def set_column(database: Database, column: str, rows: Collection[Sequence[Any]]) -> None:
    """Give requests, by their ids, new values of a column such as "depth INTEGER"."""
    name = column.split()[0]
    database.execute(
        f"UPDATE requests SET {name} = new.{name} "
        f"FROM {database.unpack(f'id BIGINT, {column}')} AS new WHERE requests.id = new.id",
        pack(rows),
    )


def confirm_alias(database: Database, id: int) -> None:
    database.execute("UPDATE requests SET state = ? WHERE id = ?", RequestState.ALIAS, id)


def doubt_aliases(database: Database) -> None:
    database.execute(
        f"UPDATE requests SET state = ? WHERE {is_in(RequestState.ALIAS)}",
        RequestState.DOUBTFUL_ALIAS,
    )


def release(database: Database, worker: int) -> int:
    """Take back a worker's requests. Returns how many are lost, as they may have been sent."""
    lost = database.execute(
        "UPDATE requests SET state = ?, cause = ?, worker = NULL "
        f"WHERE worker = ? AND {is_in(RequestState.SENDING)}",
        RequestState.LOST,
        UNKNOWN_OUTCOME,
        worker,
    )
    database.execute(
        "UPDATE requests SET state = ?, worker = NULL WHERE worker = ?", RequestState.QUEUED, worker
    )
    return lost


def skip_queued(database: Database, cause: str) -> None:
    database.execute(
        f"UPDATE requests SET state = ?, cause = ? WHERE {IS_QUEUED}", RequestState.SKIPPED, cause
    )


def skip_start(database: Database) -> int:
    """End a start() that an early close has left queued. Returns 1 if there was one."""
    return database.execute(
        f"UPDATE requests SET state = ? WHERE key = 'start' AND {IS_QUEUED}", RequestState.STARTED
    )


def lose_redirected(database: Database, cause: str, page: str) -> None:
    """Count the requests that ended on this page, with any query, as lost after all."""
    database.execute(
        "UPDATE requests SET state = ?, cause = ?, detail = landed "
        f"WHERE {is_in(RequestState.DONE, RequestState.SKIPPED)} "
        "AND SUBSTR(landed || '?', 1, ?) = ?",
        RequestState.LOST,
        cause,
        len(page) + 1,
        f"{page}?",
    )


def requeue(database: Database, condition: str, *parameters: Any) -> int:
    """Queue lost requests again, from their first URLs. Returns how many."""
    return database.execute(
        "UPDATE requests SET state = ?, trail = ?, landed = NULL, cause = NULL, detail = NULL "
        f"WHERE {is_in(RequestState.LOST)} AND {condition}",
        RequestState.QUEUED,
        '{"rerun": true}',
        *parameters,
    )

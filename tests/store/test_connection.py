"""What only a database server can do to its clients."""

import pytest

from crawler.errors import CannotContinue, UsageError
from crawler.limits.shares import ShareRequest
from crawler.store import metadata
from crawler.store.database import LeaseLost
from crawler.store.metadata import Key
from tests.store.databases import PASSWORD, Place
from tests.store.steps import SHOP, joined, lease, link, pages, tell

postgres = pytest.importorskip("crawler.store.postgres")


@pytest.fixture
def place(server, tmp_path):
    with Place(tmp_path, server) as place:
        yield place


def test_a_restart_ends_a_transaction_and_goes_unnoticed_outside_one(server, place):
    reader, writer = place.open(), place.open()
    with pytest.raises(LeaseLost), writer.database.transaction():
        writer.put(Key("before"), 1)
        server.restart()
        writer.put(Key("after"), 1)
    assert (reader.get(Key("before")), writer.get(Key("after"))) == (None, None)


def test_a_process_still_attends_after_a_restart(server, place):
    ours = place.open()
    ours.database.attend()
    server.restart()
    ours.totals()
    assert not place.open().database.is_alone()


def test_a_store_that_stays_away_stops_the_crawl(server, place):
    store = place.open()
    store.database.stop_waiting()
    server.stop()
    with pytest.raises(CannotContinue, match="Cannot reach the store") as caught:
        store.totals()
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize("server_notices", [True, False])
def test_a_worker_frozen_in_a_transaction_does_not_keep_others_out(
    place, monkeypatch, server_notices
):
    frozen, other = place.open(), place.open()
    if not server_notices:
        monkeypatch.setattr(postgres, "STALL", 0.2)
    with pytest.raises(LeaseLost), frozen.database.transaction():
        frozen.put(Key("frozen"), 1)
        timeout = 200 if server_notices else 0
        frozen.database.execute(f"SET idle_in_transaction_session_timeout = {timeout}")
        other.add_faults([])
    assert (other.get(Key("frozen")), other.get(metadata.FAULTS)) == (None, [])


@pytest.mark.parametrize("password", ["wrong-key", "top@key", "top/key", "key%zz", "key?a=b/c"])
def test_no_part_of_a_password_is_in_an_error(server, password):
    with pytest.raises(UsageError) as caught:
        postgres.Postgres(server.url.replace(PASSWORD, password), "crawler_shop")
    assert "key" not in str(caught.value)


def test_a_job_that_outgrows_its_statistics_reads_no_more_rows_for_a_batch(place):
    worker = joined(place)
    database = worker.store.database
    database.execute("ALTER TABLE requests SET (autovacuum_enabled = off)")
    database.execute("ANALYZE requests, items")

    def batch(number):
        tell(worker, added=[link(f"{number}-{n}") for n in range(5)])
        tell(worker, pages=pages(lease(worker, 5).values()))

    for number in range(12):  # enough for any plan to be cached
        batch(number)
    tell(worker, added=[link(n) for n in range(10_000)])
    before = rows_read(database)
    batch("last")
    assert 0 < rows_read(database) - before < 200


def test_a_share_that_stays_the_same_is_not_written_again(place):
    worker, versions = joined(place), []
    for _ in range(2):
        tell(worker, share_requests={SHOP: ShareRequest(8, 8, True, False)})
        versions += worker.store.database.select("CAST(xmin AS TEXT)", "FROM shares")
    assert versions[0] == versions[1]


def rows_read(database):
    """From the large tables and their indexes."""
    database.execute("SELECT pg_stat_force_next_flush()")
    [(rows,)] = database.select(
        "SUM(pg_stat_get_tuples_returned(oid))",
        "FROM pg_class WHERE relnamespace = CAST(current_schema() AS REGNAMESPACE) "
        "AND relname ~ '^(requests|items|queue|leases|causes|landings)'",
    )
    return rows

from crawler.limits.backoff import backoff


def test_waits_start_at_a_quarter_second_grow_and_are_capped():
    waits = {failures: [backoff(failures) for _ in range(200)] for failures in (1, 2, 3, 10_000)}
    assert min(waits[1]) >= 0.25 and len(set(waits[1])) > 100
    assert max(waits[1]) < min(waits[2]) and max(waits[2]) < min(waits[3])
    assert max(waits[10_000]) < 40

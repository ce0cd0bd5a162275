from crawler.limits.breaker import FIRST_CONTACT, RUN, BreakerState, CircuitBreaker, Symptom

GOOD_PAGE = ("http://a.test/", None)


def healthy(patience=600):
    breaker = CircuitBreaker(patience)
    breaker.has_responded = True
    breaker.succeeded(0, GOOD_PAGE[0], GOOD_PAGE)
    return breaker


def fail(breaker, now, count=RUN, symptom=Symptom.ERROR):
    for n in range(count):
        breaker.failed(now, now - 0.5, f"/{now}/{n}", "HTTP 500", symptom)


def test_one_url_that_keeps_failing_is_no_run():
    breaker = healthy()
    for now in range(1, 99):
        breaker.failed(now, now, "/same", "HTTP 500", Symptom.ERROR)
    assert breaker.state is BreakerState.CLOSED and breaker.site_at_fault(98) is None


def test_a_probe_that_succeeds_blames_the_pages_and_is_asked_less_often():
    breaker = healthy()
    fail(breaker, 1)
    assert breaker.state is BreakerState.PROBING and breaker.next_probe(1, False) == GOOD_PAGE
    breaker.probe_succeeded(1)
    assert breaker.site_at_fault(0.5) is False
    fail(breaker, 2)
    assert breaker.state is BreakerState.CLOSED


def test_a_long_outage_gets_few_probes_and_ends_with_patience():
    breaker = healthy(patience=3600)
    fail(breaker, 1)
    probes = []
    while breaker.state is not BreakerState.GIVEN_UP:
        now = breaker.probe_at
        probes.append(breaker.next_probe(now, False))
        breaker.probe_failed(now, now, "HTTP 500", Symptom.ERROR)
        assert breaker.site_at_fault(now) == (breaker.state is BreakerState.OPEN)
    assert 3600 < now < 3620 and len(probes) < 250
    assert probes[:4] == [
        GOOD_PAGE,
        None,
        GOOD_PAGE,
        None,
    ]  # a dead probe page alone cannot end a crawl


def test_a_success_from_before_the_trouble_does_not_end_it():
    breaker = healthy()
    fail(breaker, 5)
    breaker.succeeded(4, "/early")
    assert breaker.state is BreakerState.PROBING
    breaker.succeeded(6, "/late")
    assert breaker.state is BreakerState.CLOSED


def test_a_burst_of_429s_counts_once():
    breaker = healthy()
    fail(breaker, 1, count=100, symptom=Symptom.REFUSAL)
    assert breaker.state is BreakerState.CLOSED


def test_captchas_are_probed_with_real_pages():
    breaker = healthy()
    fail(breaker, 1, symptom=Symptom.CAPTCHA)
    assert (
        breaker.state is BreakerState.OPEN
        and breaker.blocked
        and breaker.next_probe(2, True) is None
    )


def test_a_host_that_never_answered_gets_little_patience():
    breaker = CircuitBreaker(600)
    fail(breaker, 1)
    fail(breaker, 1 + FIRST_CONTACT)
    assert (breaker.state, breaker.cause) == (BreakerState.GIVEN_UP, "HTTP 500")

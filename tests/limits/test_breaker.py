import pytest

from crawler.limits.breaker import (
    FIRST_CONTACT,
    RUN,
    BreakerState,
    CircuitBreaker,
    Fault,
    ProbePage,
    Symptom,
)

HOME, PRODUCT = ProbePage("http://a.test/", None), ProbePage("http://a.test/lamp", None)


def healthy(patience=600):
    breaker = CircuitBreaker(patience)
    breaker.has_responded = True
    breaker.succeeded(0, "parse", HOME)
    return breaker


def fault(now, symptom=Symptom.ERROR, callback="product"):
    return Fault(now - 0.5, now, symptom, "HTTP 500", callback)


def fail(breaker, now, count=RUN, symptom=Symptom.ERROR):
    for n in range(count):
        breaker.failed(f"/{now}/{n}", fault(now, symptom))


def test_one_url_that_keeps_failing_is_no_run():
    breaker = healthy()
    for now in range(1, 99):
        breaker.failed("/same", fault(now))
    assert breaker.state is BreakerState.CLOSED and breaker.site_at_fault(fault(98)) is None


def test_a_probe_that_succeeds_blames_the_pages_and_is_asked_less_often():
    breaker = healthy()
    fail(breaker, 1)
    assert breaker.state is BreakerState.PROBING and breaker.next_probe(1, False) == HOME
    breaker.probe_succeeded(1, HOME.url)
    assert breaker.site_at_fault(fault(1)) is False
    fail(breaker, 2)
    assert breaker.state is BreakerState.CLOSED


def test_a_long_outage_gets_few_probes_and_ends_with_patience():
    breaker = healthy(patience=3600)
    fail(breaker, 1)
    probes = []
    while breaker.state is not BreakerState.GIVEN_UP:
        now = breaker.probe_at
        probes.append(breaker.next_probe(now, False))
        breaker.probe_failed(fault(now))
        assert breaker.site_at_fault(fault(now)) == (breaker.state is BreakerState.OPEN)
    assert 3600 < now < 3620 and len(probes) < 250
    assert probes[:4] == [HOME, None, HOME, None]  # a dead probe page alone cannot end a crawl


def test_a_success_from_before_the_trouble_does_not_end_it():
    breaker = healthy()
    fail(breaker, 5)
    breaker.succeeded(4)
    assert breaker.state is BreakerState.PROBING
    breaker.succeeded(6)
    assert breaker.state is BreakerState.CLOSED


def test_a_failure_that_was_sent_in_an_outage_is_the_sites_even_if_it_comes_later():
    breaker = healthy()
    fail(breaker, 1)
    breaker.probe_failed(fault(2))
    breaker.succeeded(5)
    assert breaker.site_at_fault(Fault(4, 6, Symptom.ERROR)) is True


def test_a_burst_of_429s_counts_once():
    breaker = healthy()
    fail(breaker, 1, count=100, symptom=Symptom.REFUSAL)
    assert breaker.state is BreakerState.CLOSED


@pytest.mark.parametrize("symptom", [Symptom.CAPTCHA, Symptom.GATE])
def test_a_block_that_no_known_page_would_show_is_probed_with_queued_ones(symptom):
    breaker = healthy()
    fail(breaker, 1, symptom=symptom)
    assert breaker.state is BreakerState.OPEN and breaker.blocked
    assert breaker.next_probe(2, True) is None


@pytest.mark.parametrize("symptom", [Symptom.MISSING, Symptom.GATE])
def test_only_a_page_of_the_same_callback_shows_that_wrong_pages_are_their_own_fault(symptom):
    breaker = healthy()
    breaker.succeeded(0.1, "product", PRODUCT)
    fail(breaker, 1, symptom=symptom)
    breaker.succeeded(2)
    breaker.succeeded(2, "parse", HOME)
    assert breaker.site_at_fault(fault(1, symptom)) is None
    assert breaker.next_probe(2, False) == PRODUCT
    breaker.succeeded(3, "product", PRODUCT)
    assert breaker.site_at_fault(fault(1, symptom)) is False


def test_a_page_that_was_on_its_way_does_not_vouch_for_a_404():
    breaker = healthy()
    breaker.succeeded(0.9, "product", PRODUCT)
    assert breaker.site_at_fault(fault(1, Symptom.ERROR)) is False
    assert breaker.site_at_fault(fault(1, Symptom.MISSING)) is None


def test_a_site_with_many_gaps_is_probed_less_and_less():
    breaker, probes = healthy(), 0
    for now in range(1, 200):
        fail(breaker, now, count=9, symptom=Symptom.MISSING)
        if breaker.state is BreakerState.PROBING:
            probes += 1
            breaker.probe_succeeded(now, HOME.url)
        breaker.succeeded(now + 0.1, "product", PRODUCT)
    assert probes == 1


def test_a_page_behind_a_redirect_is_probed_only_for_want_of_another():
    breaker, doubted = CircuitBreaker(600), PRODUCT._replace(is_doubted=True)
    gate = fault(1, Symptom.GATE)
    breaker.succeeded(0, "product", doubted)
    assert breaker.probe_page(gate) == doubted
    breaker.forget_doubted()
    assert breaker.probe_page(gate) is None
    breaker.succeeded(0, "product", PRODUCT)
    breaker.succeeded(0, "product", doubted)
    assert breaker.probe_page(gate) == PRODUCT


def test_a_host_that_never_answered_gets_little_patience():
    breaker = CircuitBreaker(600)
    fail(breaker, 1)
    fail(breaker, 1 + FIRST_CONTACT)
    assert (breaker.state, breaker.cause) == (BreakerState.GIVEN_UP, "HTTP 500")


def test_a_pause_of_our_own_uses_up_no_patience():
    breaker = CircuitBreaker(600)
    fail(breaker, 1)
    breaker.postpone(3600)
    fail(breaker, 3602)
    assert breaker.state is BreakerState.OPEN

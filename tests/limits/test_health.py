from crawler.limits.health import FIRST_CONTACT, RUN, Health, State, Symptom

CANARY = ("http://a.test/", None)


def healthy(patience=600):
    health = Health(patience)
    health.answered = True
    health.succeeded(0, CANARY[0], CANARY)
    return health


def fail(health, now, count=RUN, symptom=Symptom.ERROR):
    for n in range(count):
        health.failed(now, now - 0.5, f"/{now}/{n}", "HTTP 500", symptom)


def test_one_url_that_keeps_failing_is_no_run():
    health = healthy()
    for now in range(1, 99):
        health.failed(now, now, "/same", "HTTP 500", Symptom.ERROR)
    assert health.state is State.WELL and health.site_at_fault(98) is None


def test_a_canary_that_answers_blames_the_pages_and_is_asked_less_often():
    health = healthy()
    fail(health, 1)
    assert health.state is State.CHECKING and health.probe(1, False) == CANARY
    health.canary_answered(1)
    assert health.site_at_fault(0.5) is False
    fail(health, 2)
    assert health.state is State.WELL


def test_a_long_outage_gets_few_probes_and_ends_with_patience():
    health = healthy(patience=3600)
    fail(health, 1)
    probes = []
    while health.state is not State.GIVEN_UP:
        now = health.probe_at
        probes.append(health.probe(now, False))
        health.canary_failed(now, now, "HTTP 500", Symptom.ERROR)
        assert health.site_at_fault(now) == (health.state is State.DOWN)
    assert 3600 < now < 3620 and len(probes) < 250
    assert probes[:4] == [CANARY, None, CANARY, None]  # a dead canary alone cannot end a crawl


def test_a_success_from_before_the_trouble_does_not_end_it():
    health = healthy()
    fail(health, 5)
    health.succeeded(4, "/early")
    assert health.state is State.CHECKING
    health.succeeded(6, "/late")
    assert health.state is State.WELL


def test_a_burst_of_429s_counts_once():
    health = healthy()
    fail(health, 1, count=100, symptom=Symptom.REFUSAL)
    assert health.state is State.WELL


def test_captchas_are_probed_with_real_pages():
    health = healthy()
    fail(health, 1, symptom=Symptom.CAPTCHA)
    assert health.state is State.DOWN and health.blocked and health.probe(2, True) is None


def test_a_host_that_never_answered_gets_little_patience():
    health = Health(600)
    fail(health, 1)
    fail(health, 1 + FIRST_CONTACT)
    assert (health.state, health.cause) == (State.GIVEN_UP, "HTTP 500")

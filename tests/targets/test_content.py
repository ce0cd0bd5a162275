from pathlib import Path

import pytest

from crawler.targets import content
from crawler.targets.verdict import Gate
from crawler.testing import fake_response

FORM = "<form><label>Name</label><input name=u><input type=PASSWORD><button>Go</button></form>"
CAPTCHA = "<div class=g-recaptcha></div>"
PROSE = f"<p>{'A sentence about the lamp. ' * 20}"
MENUS = f"<header>{PROSE}</header><div class='site-footer'>{PROSE * 9}</div>"


@pytest.mark.parametrize(
    ("page", "gate"),
    [
        (FORM, Gate.LOGIN),
        (f"<div class='has-sidebar'><main>{FORM}</main></div>", Gate.LOGIN),
        (f"<body class='has-sidebar'>{FORM}{MENUS}", Gate.LOGIN),
        (f"<title>Anmelden</title><h1>Willkommen</h1>{FORM}{PROSE}", Gate.LOGIN),
        (f"<form><h1>Přihlášení</h1>{FORM[6:]}", Gate.LOGIN),
        (f"<h1>My account</h1><h2>Login</h2>{FORM}{PROSE}", Gate.LOGIN),
        (f"<h1>Sign in</h1>{FORM}{CAPTCHA}", Gate.LOGIN),
        (f"<title>Are you a robot?</title>{CAPTCHA}{PROSE}", Gate.CAPTCHA),
        ("<form><img src=/captcha.png><input name=answer></form>", Gate.CAPTCHA),
        (f"<header>{FORM}</header><p>Lamp", None),
        (f"<div id=top-bar>{FORM}</div><p>Lamp", None),
        (f"<div style='display: none'>{FORM}</div>", None),
        (f"{FORM}<h1>Lamp</h1><p>9 EUR", None),
        (f"{FORM}{PROSE}", None),
        (f"<h1>How to build a login form</h1>{FORM}{PROSE * 9}", None),
        (f"<form><input type=email><textarea></textarea>{CAPTCHA}</form>", None),
        ("<script id=recaptcha></script><p>Lamp", None),
    ],
)
def test_what_is_mainly_a_gate(page, gate):
    assert content.shown_gate(fake_response(page), None) is gate


@pytest.mark.parametrize(
    ("page", "is_gate"),
    [
        ("<div id=app></div>", True),
        (f"<h1>Sign in</h1><form><input type=email></form>{PROSE}", True),
        (f"<h1>Login</h1>{PROSE}", False),
        ("<h1>Lamp</h1><p>9 EUR", False),
    ],
)
def test_a_page_whose_url_names_a_login(page, is_gate):
    assert bool(content.shown_gate(fake_response(page), Gate.LOGIN)) is is_gate


@pytest.mark.parametrize(
    ("title", "says"),
    [
        ("404 Not Found", True),
        ("Error 404 - Shop", True),
        ("Shop | Oops! Page not found.", True),
        ("Shop: The product could not be found", True),
        ("Seite nicht gefunden – Laden", True),
        ("Peugeot 404", False),
        ("Love Not Found (DVD)", False),
        ("Fix: command not found | Blog", False),
        ("How to mend Page Not Found errors", False),
    ],
)
def test_a_title_that_says_not_found(title, says):
    assert content.says_not_found(fake_response(f"<title>{title}</title>")) is says


@pytest.mark.parametrize(
    ("template", "is_same"),
    [
        ("<p>Wait<input type=hidden value={}><script>nonce={}</script>", True),
        ("<p>Lamp {}", False),
        ("<p>Shop<script type=application/ld+json>[{}]</script>", False),
        ("<div id=app></div><script>product={}</script>", False),
    ],
)
def test_what_tells_pages_apart(template, is_same):
    one, other = (content.fingerprint(fake_response(template.replace("{}", n))) for n in "12")
    assert (one == other) is is_same


def test_no_page_of_a_real_manual_is_taken_for_a_gate_or_a_catch_all():
    paths = sorted(Path("/usr/share/doc/postgresql-doc-15/html").glob("*.html"))
    if not paths:
        pytest.skip("Debian's postgresql-doc-15 is not installed")
    pages = map(fake_response, paths)
    assert not any(content.shown_gate(p, None) or content.says_not_found(p) for p in pages)

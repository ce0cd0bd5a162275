import pytest

from crawler.targets import addresses
from crawler.targets.verdict import Gate

SHOP = "https://shop.test"


def judged(function, source, target):
    return function(target if "://" in target else SHOP + target, [SHOP + source])


@pytest.mark.parametrize(
    ("source", "target", "tidies"),
    [
        ("/p/1", "http://www.other.test/p/1", True),
        ("/Lamps", "/lamps/", True),
        ("/lamps//index.html", "/lamps", True),
        ("/Default.aspx?b=1&A=2", "/?a=2&b=1", True),
        ("/p/1", "/p/1;jsessionid=AB12", True),
        ("/p/1", "/p/2", False),
        ("/list?p=3", "/list?p=2", False),
        ("/index.php?id=1", "/index.php", False),
    ],
)
def test_tidying(source, target, tidies):
    target = target if "://" in target else SHOP + target
    assert addresses.only_tidies(SHOP + source, target) is tidies


@pytest.mark.parametrize(
    ("source", "target", "rest"),
    [
        ("/p/1", "/in?next=/p/1&lang=cs", "/in?lang=cs"),
        ("/p/1", "/in?u=https%3A%2F%2Fshop.test%2Fp%2F1", "/in"),
        ("/p/1", "/in?u=%252Fp%252F1", "/in"),
        ("/p?a=1&b=2", "/in?next=/p?a=1&b=2", "/in"),
        ("/?id=7", "/in?next=%2F%3Fid%3D7", "/in"),
        ("/shop?id=1", "/view?path=/shop/lamp", "/view?path=/shop/lamp"),
        ("/7", "/item.php?id=7", "/item.php?id=7"),
        ("/?id=7", "/view?path=/lamps/7", "/view?path=/lamps/7"),
    ],
)
def test_a_parameter_that_holds_the_original_url(source, target, rest):
    assert judged(addresses.without_return_url, source, target) == SHOP + rest


@pytest.mark.parametrize(
    ("target", "is_home"),
    [
        ("/", True),
        ("https://www.shop.test/index.php", True),
        ("/?from=/p/1", True),
        ("/?p=123", False),
        ("/tv/", False),
        ("https://maker.test/", False),
    ],
)
def test_the_home_page(target, is_home):
    assert judged(addresses.is_home_page, "/p/1", target) is is_home


def test_where_the_root_leads_is_the_home_page():
    assert addresses.is_home_page(f"{SHOP}/en/", [f"{SHOP}/p/1", f"{SHOP}/"])


@pytest.mark.parametrize(
    ("source", "target", "says"),
    [
        ("/p/1", "/404", True),
        ("/p/1", "/en-gb/404.html", True),
        ("/p/1", "/errors/404.php", True),
        ("/p/1", "/shop/Product-Not-Found", True),
        ("/p/1", "/PageNotFound.aspx?aspxerrorpath=/p/1", True),
        ("/p/1", "/search?error=not_found", True),
        ("/go/404", "/404", False),
        ("/lamp", "/product/404", False),
        ("/p/1", "/item.php?id=404", False),
        ("/p/1", "/lamp-404", False),
        ("/p/1", "/books/not-found-in-translation", False),
        ("/old/not-found", "/errors/not-found", False),
    ],
)
def test_not_found(source, target, says):
    assert judged(addresses.says_not_found, source, target) is says


@pytest.mark.parametrize(
    ("source", "target", "gate"),
    [
        ("/p/1", "/users/sign_in", Gate.LOGIN),
        ("/p/1", "/wp-login.php?redirect_to=x", Gate.LOGIN),
        ("/p/1", "https://id.test/oauth2/authorize?client=1", Gate.LOGIN),
        ("/p/1", "/errors/validateCaptcha", Gate.CAPTCHA),
        ("/signin", "/login", None),
        ("/p/1", "/blogin-tips", None),
        ("/p/1", "/espresso", None),
        ("/p/1", "/neon-sign-on-stand", None),
        ("/p/1", "/books/captcha-solving", None),
        ("/p/1", "/lamp?from=login", None),
    ],
)
def test_a_gate_that_its_url_names(source, target, gate):
    assert judged(addresses.named_gate, source, target) is gate

"""What a page shows itself to be. These functions parse it, so call them off the event loop."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from crawler.http.response import Response
from crawler.selectors.html import visible_text
from crawler.targets.verdict import Gate

# Characters of text, outside its controls and the site's frame, that a gate may have.
_BARE = 200  # with one sign that it is one: a field, or its URL
_BRIEF = 1500  # with two, of which its title or a heading may be one

_FRAME_TAGS = frozenset({"header", "nav", "aside", "footer", "dialog", "template", "noscript"})
_FRAME_NAMES = re.compile(
    r"(^|[\s_-])(header|masthead|top-?bar|nav|navbar|navigation|menu|sidebar|footer|modal|popup"
    r"|drop-?down|drawer|offcanvas|cookies?|consent)($|[\s_-])",
    re.I,
)
_FRAME_ROLES = frozenset({"banner", "navigation", "complementary", "contentinfo", "dialog"})
_NEVER_FRAME = frozenset({"html", "body", "main"})  # whatever their classes say
_HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.I)
_PASSWORD = "input[type=password i]"
_CAPTCHA = (
    "[class*=captcha i], [id*=captcha i], [name*=captcha i], form[action*=captcha i], "
    "img[src*=captcha i], iframe[src*=captcha i], .cf-turnstile, #challenge-form"
)
_TEXT_FIELDS = "textarea, input[type=email i], input[type=text i], input:not([type])"
_GATE_WORDS = re.compile(
    r"\b(log ?[io]n|log-in|sign[ -]?[io]n|anmeld|einloggen|connexion|connect(er|ez)|iniciar sesi"
    r"|acced[ie]|inloggen|entrar|zaloguj|вход|войти|captcha|robot|human|verif|security check"
    r"|access denied|just a moment)|登录|登入|ログイン|로그인",
    re.I,
)
_WAIT_WORDS = re.compile(
    r"too.?(many|fast|quickly)|rate.?limit|slow.?down|throttl|\bbusy\b|\bwait|try again", re.I
)
_TITLE_PARTS = re.compile(r"\s[-–—]\s|[|·•»]|::")
_NOT_FOUND = re.compile(
    r"^((oops|sorry|error|http|404)\W*)*(not found|404)(\W+(error|404))*\W*$"
    r"|\b(page|product|item|article|file|listing|content|resource|url)s? (\w+ ){0,3}"
    r"(not|cannot|can.?t|couldn.?t) (be )?found\W*(404\W*)?$"
    r"|seite (wurde )?nicht gefunden|page (introuvable|non trouvée)|página n(o|ão) encontrada"
    r"|pagina (non trovata|niet gevonden)|страница не найдена"
    r"|页面(未找到|不存在)|ページが見つかりません",
    re.I,
)


class _Content(NamedTuple):
    """What a page has besides its frame."""

    length: int  # of the text, without that of controls
    headings: list[str]
    is_beside: bool  # the top heading comes after the gate's field, or there is no such field


def shown_gate(response: Response, named: Gate | None) -> Gate | None:
    """The gate that the page mainly is, if any.

    `named` is the one that its URL names. That needs no password field to bear it out: a script may
    build the form, or ask for the name first.
    """
    if not response.is_html:
        return None
    tree = response.document.tree
    fields = (pair for pair in _gate_fields(tree) if not _is_in_frame(pair[1]))
    shown, field = next(fields, (None, None))
    if not (shown or named):
        return None
    content = _main_content(tree, field)
    is_titled = any(map(_GATE_WORDS.search, [_title(tree), *content.headings]))
    signs = [shown, named, is_titled and (shown or tree.css_first("form"))]
    if len([sign for sign in signs if sign]) >= 2:
        return (shown or named) if content.length <= _BRIEF else None
    is_bare = content.length <= _BARE and (is_titled or not content.is_beside)
    return (shown or named) if is_bare else None


def is_notice(response: Response) -> bool:
    """Whether the page may only ask us to wait: it says so briefly, or is one bare sentence."""
    if not response.is_html:
        return len(response.body) <= _BARE
    tree = response.document.tree
    length = _main_content(tree, None).length
    text = f"{_title(tree)} {visible_text(tree.body) if tree.body else ''}"
    if length <= _BARE and len(text.split()) > 1 and not tree.css_first("a[href], form, script"):
        return True
    return length <= _BRIEF and bool(_WAIT_WORDS.search(f"{response.url} {text}"))


def says_not_found(response: Response) -> bool:
    """Whether a whole part of the title says so, unlike "Peugeot 404" or "Love Not Found"."""
    parts = _TITLE_PARTS.split(_title(response.document.tree)) if response.is_html else []
    return any(_NOT_FOUND.search(part.strip()) for part in parts)


def fingerprint(response: Response) -> str:
    """A digest of the page's text and data, which tokens in its markup and scripts leave alone."""
    data = response.body
    if response.is_html and (body := response.document.tree.body):
        tree = response.document.tree
        if words := visible_text(body).split():
            scripts = [each.text() for each in tree.css("script[type$=json]")]
            data = " ".join([_title(tree), *words, *scripts]).encode(errors="replace")
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _title(tree: LexborHTMLParser) -> str:
    title = tree.css_first("title")
    return " ".join(title.text()[:500].split()) if title else ""


def _gate_fields(tree: LexborHTMLParser) -> Iterator[tuple[Gate, LexborNode]]:
    """Password fields, and captchas that guard no form for a message or an address."""
    for field in tree.css(_PASSWORD)[:20]:
        yield Gate.LOGIN, field
    for captcha in tree.css(_CAPTCHA)[:20]:
        form = next((node for node in _ancestry(captcha) if node.tag == "form"), None)
        if captcha.tag not in ("script", "style") and (not form or len(form.css(_TEXT_FIELDS)) < 2):
            yield Gate.CAPTCHA, captcha


def _main_content(tree: LexborHTMLParser, field: LexborNode | None) -> _Content:
    headings: list[str] = []
    length, is_beside, is_past_field = 0, False, field is None
    # The walk does not enter a label, so one that holds the field stands for it.
    holders = {node.mem_id for node in _ancestry(field) if node is field or node.tag == "label"}
    nodes = [tree.body] if tree.body else []
    while nodes and length <= _BRIEF:
        node = nodes.pop()
        if node.is_text_node:
            length += len(" ".join((node.text_content or "").split()))
        elif node.is_element_node and not _is_frame(node):
            is_past_field = is_past_field or node.mem_id in holders
            if node.tag in ("h1", "h2", "legend"):
                is_beside = is_beside or (node.tag == "h1" and is_past_field and not headings)
                headings.append(node.text())
            if node.tag not in ("script", "style", "svg", "select", "label", "button"):
                nodes += reversed(list(node.iter(include_text=True)))
    return _Content(length, headings, is_beside)


def _is_in_frame(node: LexborNode) -> bool:
    return any(map(_is_frame, _ancestry(node)))


def _is_frame(node: LexborNode) -> bool:
    """Whether an element is hidden, or is part of what surrounds each of a site's pages."""
    if node.tag in _NEVER_FRAME:
        return False
    attributes = node.attributes
    names = f"{attributes.get('class') or ''} {attributes.get('id') or ''}"
    return bool(
        node.tag in _FRAME_TAGS
        or "hidden" in attributes
        or attributes.get("role") in _FRAME_ROLES
        or _HIDDEN_STYLE.search(attributes.get("style") or "")
        or (_FRAME_NAMES.search(names) and not node.css_first("main"))  # as in "has-sidebar"
    )


def _ancestry(node: LexborNode | None) -> Iterator[LexborNode]:
    while node is not None and node.is_element_node:
        yield node
        node = node.parent

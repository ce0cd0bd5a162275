"""Reads an HTML form as a browser does when it submits one."""

from collections.abc import Iterator, Mapping
from itertools import dropwhile, islice, takewhile

from selectolax.lexbor import LexborHTMLParser, LexborNode

from crawler.http.form_encoding import Field, Upload


def controls(tree: LexborHTMLParser, form: LexborNode) -> list[LexborNode]:
    """The form's enabled controls, wherever on the page they are."""
    own = {node.mem_id for node in _enclosed(form)}
    return [
        node
        for node in tree.css("button, input, select, textarea")
        if (_get(node, "form") == form.id if "form" in node.attrs else node.mem_id in own)
        and not _is_disabled(node)
    ]


def submitter(among: list[LexborNode], wanted: Mapping[str, object] | None) -> LexborNode | None:
    """The button with the `wanted` attributes (or position, `nr`); by default the first."""
    buttons = [node for node in among if _kind(node) in ("submit", "image")]
    if not wanted:
        return buttons[0] if buttons else None
    for number, button in enumerate(buttons):
        found = {**button.attributes, "nr": str(number)}
        if all(found.get(name) == str(value) for name, value in wanted.items()):
            return button
    raise ValueError(f"The form has no submit button that matches {dict(wanted)!r}.")


def fields(among: list[LexborNode], clicked: LexborNode | None, charset: str) -> Iterator[Field]:
    checked_radios = {
        _get(node, "name"): node.mem_id
        for node in among
        if _kind(node) == "radio" and "checked" in node.attrs
    }
    for node in among:
        name, kind = _get(node, "name"), _kind(node)
        is_clicked = clicked is not None and node.mem_id == clicked.mem_id
        if kind == "image" and is_clicked:
            yield from ((f"{name}.{axis}" if name else axis, "0") for axis in "xy")
        elif not name or kind in ("image", "button", "reset"):
            continue
        elif kind == "submit":
            if is_clicked:
                yield name, _get(node, "value")
        elif kind in ("checkbox", "radio"):
            last_of_group = kind == "checkbox" or checked_radios.get(name) == node.mem_id
            if "checked" in node.attrs and last_of_group:
                yield name, node.attrs.sget("value", "on")
        elif kind == "select":
            yield from ((name, value) for value in _selected(node))
        elif kind == "textarea":
            yield name, node.text()
        elif kind == "file":
            yield name, Upload("", b"")
        elif kind == "hidden":
            yield name, charset if name.lower() == "_charset_" else _get(node, "value")
        else:
            yield name, _get(node, "value").replace("\n", "").replace("\r", "")


def _get(node: LexborNode, attribute: str) -> str:
    return node.attrs.sget(attribute)


def _kind(node: LexborNode) -> str:
    kind = _get(node, "type").lower()
    if node.tag == "button":
        return kind if kind in ("button", "reset") else "submit"
    return kind if node.tag == "input" else node.tag or ""


def _enclosed(form: LexborNode) -> Iterator[LexborNode]:
    yield from form.css("*")
    if form.parent is None or form.parent.tag not in ("table", "tbody", "tfoot", "thead", "tr"):
        return
    # In `<table><form><tr>...` the parser leaves the form empty, yet it owns the rows' controls.
    onwards = dropwhile(lambda node: node.mem_id != form.mem_id, form.parent.css("*"))
    yield from takewhile(lambda node: node.tag != "form", islice(onwards, 1, None))


def _is_disabled(node: LexborNode) -> bool:
    if "disabled" in node.attrs:
        return True
    while (parent := node.parent) and parent.is_element_node:
        if parent.tag == "datalist":
            return True
        if parent.tag in ("fieldset", "optgroup") and "disabled" in parent.attrs:
            legend = next((child for child in parent.iter() if child.tag == "legend"), None)
            if legend is None or legend.mem_id != node.mem_id:
                return True
        node = parent
    return False


def _selected(select: LexborNode) -> list[str]:
    options = select.css("option")
    chosen = [option for option in options if "selected" in option.attrs]
    if "multiple" not in select.attrs:
        chosen = chosen[-1:]
        if not chosen and _get(select, "size").strip() in ("", "0", "1"):
            chosen = [option for option in options if not _is_disabled(option)][:1]
    return [
        option.attrs.sget("value", " ".join(option.text().split()))
        for option in chosen
        if not _is_disabled(option)
    ]

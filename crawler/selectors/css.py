"""Runs a planned CSS query on a lexbor tree. Matches come in document order, each once."""

from collections.abc import Iterator, Sequence

from selectolax.lexbor import LexborNode

from crawler.selectors.plan import SCOPE, QueryPlan, Search

Matches = Sequence[LexborNode | str]


def select(start: LexborNode, plan: QueryPlan) -> Matches:
    if not (plan.marks_scope or plan.text_marks):
        return _collect(start, plan.searches)
    area = start
    if plan.sideways and _is_same(start.css_first(plan.sideways), start):
        area = start.parent or start
    marked = [(start, SCOPE)]
    try:
        start.attrs[SCOPE] = ""
        for mark in plan.text_marks:
            for node in area.css(mark.candidates):
                if mark.text in node.text():
                    marked.append((node, mark.name))
                    node.attrs[mark.name] = ""
        return _collect(area, plan.searches)
    finally:
        for node, name in marked:
            del node.attrs[name]


def _collect(area: LexborNode, searches: tuple[Search, ...]) -> Matches:
    if len(searches) > 1:
        return list(_mixed(area, searches))
    search = searches[0]
    nodes = area.css(search.css)
    if search.repeats:
        nodes = list({node.mem_id: node for node in nodes}.values())
    if search.target == "attribute":
        name = search.attribute
        return [value for node in nodes if (value := node.attrs.sget(name, None)) is not None]
    if search.target == "text":
        return _own_texts(nodes)
    return nodes if search.target == "element" else _all_texts(nodes)


def _own_texts(nodes: list[LexborNode]) -> list[str]:
    texts = []
    for position, node in enumerate(nodes, 1):
        has_elements = False
        child = node.first_child
        while child is not None:
            if (text := child.text_content) is None:
                has_elements = True
            else:
                texts.append(text)
            child = child.next
        if has_elements and position < len(nodes) and _is_inside(nodes[position], node):
            return _texts_of_nested(nodes)
    return texts


def _texts_of_nested(nodes: list[LexborNode]) -> list[str]:
    """Where one match lies inside another, their texts interleave."""
    wanted = {node.mem_id for node in nodes}
    return [
        text.text_content or ""
        for text in _text_nodes(nodes)
        if (parent := text.parent) and parent.mem_id in wanted
    ]


def _all_texts(nodes: list[LexborNode]) -> list[str]:
    return [text.text_content or "" for text in _text_nodes(nodes)]


def _text_nodes(nodes: list[LexborNode]) -> Iterator[LexborNode]:
    visited = set()
    for node in nodes:
        if node.mem_id not in visited:
            for each in node.traverse(include_text=True):
                if each.is_text_node:
                    yield each
                else:
                    visited.add(each.mem_id)


def _mixed(area: LexborNode, searches: tuple[Search, ...]) -> Iterator[LexborNode | str]:
    """For a list that takes different things, as `h1::text, img::attr(alt)` does."""
    wanted = {
        (node.mem_id, search.target, search.attribute)
        for search in searches
        for node in area.css(search.css)
    }
    elements = {element for element, _, _ in wanted}
    for node in area.traverse(include_text=True):
        if node.is_text_node:
            if (parent := node.parent) and (parent.mem_id, "text", "") in wanted:
                yield node.text_content or ""
        elif node.mem_id in elements:
            if (node.mem_id, "element", "") in wanted:
                yield node
            for name, value in node.attributes.items():
                if (node.mem_id, "attribute", name.lower()) in wanted:
                    yield value or ""


def _is_same(one: LexborNode | None, other: LexborNode) -> bool:
    return one is not None and one.mem_id == other.mem_id  # `==` would compare their markup


def _is_inside(node: LexborNode, outer: LexborNode) -> bool:
    wanted, ancestor = outer.mem_id, node.parent
    while ancestor is not None and ancestor.mem_id != wanted:
        ancestor = ancestor.parent
    return ancestor is not None

"""Turns a CSS query into what lexbor can run, keeping the meaning that it has in parsel.

lexbor has no notion of the element that a query starts from, nor of text. Both are put on the
elements as attributes (marks) while a query runs, which makes them ordinary CSS.
"""

from dataclasses import dataclass
from functools import lru_cache

from cssselect import parser as ast

from crawler.selectors.syntax import Target, bad_css, split_target

SCOPE = "crawler-scope"

# lexbor's own :first-child and its kin count a doctype or a `<?php ?>` as a sibling.
_PSEUDO_CLASSES = {
    "first-child": ":not(* + *)",
    "last-child": ":not(:has(+ *))",
    "only-child": ":not(* + *):not(:has(+ *))",
    "first-of-type": ":first-of-type",
    "last-of-type": ":last-of-type",
    "only-of-type": ":only-of-type",
}
_SERIES = {
    "nth-child": ":nth-child({} of *)",
    "nth-last-child": ":nth-last-child({} of *)",
    "nth-of-type": ":nth-of-type({})",
    "nth-last-of-type": ":nth-last-of-type({})",
}


@dataclass(frozen=True, slots=True)
class Search:
    """The elements to find, and what to take from each."""

    css: str
    target: Target
    attribute: str
    repeats: bool  # lexbor reports an element once for each selector in a list that it matches


@dataclass(frozen=True, slots=True)
class TextMark:
    """Put the attribute `name` on those `candidates` that contain `text`."""

    name: str
    candidates: str
    text: str


@dataclass(frozen=True, slots=True)
class QueryPlan:
    searches: tuple[Search, ...]
    marks_scope: bool
    text_marks: tuple[TextMark, ...]
    sideways: str  # if the starting element matches this, matches may lie among its siblings


class _NeedsXPath(Exception):
    """lexbor lacks this feature, or gives it another meaning."""


@lru_cache(maxsize=1024)
def plan(query: str, chained: bool) -> QueryPlan | None:
    """`chained` is for queries that start below the root. None: run the query as XPath."""
    try:
        return _Planner(ast.parse(query), chained).plan()
    except _NeedsXPath:
        return None
    except (ast.SelectorError, ValueError, RecursionError) as error:
        raise bad_css(query, error) from None


class _Planner:
    def __init__(self, selectors: list[ast.Selector], chained: bool) -> None:
        self.selectors = selectors
        self.chained = chained
        self.marks_scope = False
        self.text_marks: list[TextMark] = []
        self.sideways: list[str] = []

    def plan(self) -> QueryPlan:
        groups: dict[tuple[Target, str], list[str]] = {}
        for selector in self.selectors:
            tree, target, attribute, deep = split_target(selector)
            group = [self.anchored(tree)]
            if deep and target == "text" and len(self.selectors) == 1:
                target = "all text"
            elif deep:
                group.append(self.anchored(ast.CombinedSelector(tree, " ", ast.Element())))
            groups.setdefault((target, attribute.lower()), []).extend(group)
        searches = (Search(", ".join(css), *key, len(css) > 1) for key, css in groups.items())
        sideways = ", ".join(self.sideways)
        return QueryPlan(tuple(searches), self.marks_scope, tuple(self.text_marks), sideways)

    def anchored(self, tree: ast.Tree) -> str:
        """The whole selector, with its first step held inside the starting element."""
        steps = []
        while isinstance(tree, ast.CombinedSelector):
            steps.append((tree.combinator, tree.subselector))
            tree = tree.selector
        css = self.css(tree)
        if self.chained and steps and steps[-1][0] in "+~":
            if self.text_marks or SCOPE in css:
                self.sideways.append("*")  # marks are not set yet when this is tested
            else:
                self.sideways.append(css)
        # One step needs no holding, unless another selector in the list widens the search.
        if self.chained and (steps or len(self.selectors) > 1):
            self.marks_scope = True
            css += f":is([{SCOPE}], [{SCOPE}] *)"
        return css + "".join(f" {how} {self.css(step)}" for how, step in reversed(steps))

    def css(self, tree: ast.Tree) -> str:
        match tree:
            case ast.Element(namespace=None):
                return _identifier(tree.element) if tree.element else "*"
            # `.a` and `#a` would ignore case on a page without a doctype.
            case ast.Class():
                return f"{self.css(tree.selector)}[class~={_string(tree.class_name)}]"
            case ast.Hash():
                return f"{self.css(tree.selector)}[id={_string(tree.id)}]"
            case ast.Attrib(namespace=None):
                return self.css(tree.selector) + _attribute_test(tree)
            case ast.Pseudo(ident="scope"):
                self.marks_scope = True
                return f"{self.css(tree.selector)}[{SCOPE}]"
            case ast.Pseudo() if tree.ident in _PSEUDO_CLASSES:
                return self.css(tree.selector) + _PSEUDO_CLASSES[tree.ident]
            case ast.Function() if tree.name in _SERIES:
                step, offset = ast.parse_series(tree.arguments)
                return self.css(tree.selector) + _SERIES[tree.name].format(f"{step}n{offset:+}")
            case ast.Function(name="contains") if tree.argument_types() in (["STRING"], ["IDENT"]):
                candidates = self.css(tree.selector)
                name = f"crawler-text-{len(self.text_marks)}"
                self.text_marks.append(TextMark(name, candidates, tree.arguments[0].value or ""))
                return f"*[{name}]"
            case ast.Negation():
                looks_out = isinstance(tree.subselector, ast.CombinedSelector)
                return f"{self.css(tree.selector)}:not({self.inner(tree.subselector, looks_out)})"
            case ast.Matching() | ast.SpecificityAdjustment():
                choices = ", ".join(self.css(choice) for choice in tree.selector_list)
                return f"{self.css(tree.selector)}:is({choices})"
            case ast.Relation():
                relatives = ", ".join(
                    f"{how.value} {self.inner(relative.parsed_tree, how.value in ('+', '~'))}"
                    for how, relative in tree.arguments
                )
                return f"{self.css(tree.selector)}:has({relatives})"
            case ast.CombinedSelector():
                return f"{self.css(tree.selector)} {tree.combinator} {self.css(tree.subselector)}"
        raise _NeedsXPath

    def inner(self, tree: ast.Tree, looks_out: bool) -> str:
        marks = len(self.text_marks)
        css = self.css(tree)
        if looks_out and self.chained and len(self.text_marks) > marks:
            raise _NeedsXPath  # text is marked only where the search goes
        return css


def _attribute_test(test: ast.Attrib) -> str:
    name = _identifier(test.attrib)
    if test.value is None:
        return f"[{name}]"
    value = f"{_string(test.value.value or '')} {test.flag or 's'}"
    if test.operator != "!=":
        return f"[{name}{test.operator}{value}]"
    # In parsel an element without the attribute passes, unless the value is empty.
    return f":not([{name}={value}])" + ("" if test.value.value else f"[{name}]")


def _identifier(name: str) -> str:
    escaped = (
        c if c.isalpha() or (n and c in "-0123456789") else _escape(c) for n, c in enumerate(name)
    )
    return "".join(escaped)


def _string(text: str) -> str:
    return '"' + "".join(_escape(c) if c in '"\\' or c < " " else c for c in text) + '"'


def _escape(character: str) -> str:
    return f"\\{ord(character):x} "

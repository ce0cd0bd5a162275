"""What `::text` and `::attr()` mean, for both of the engines that run CSS."""

from typing import Literal

from cssselect import parser as ast

Target = Literal["element", "attribute", "text", "all text"]


def split_target(selector: ast.Selector) -> tuple[ast.Tree, Target, str, bool]:
    """The elements, what to take from them, the attribute's name, and whether to go deep.

    `p ::text` is deep: it takes from `p` itself and from everything inside it.
    """
    tree, pseudo = selector.parsed_tree, selector.pseudo_element
    if pseudo is None:
        return tree, "element", "", False
    deep = False
    if isinstance(tree, ast.CombinedSelector) and tree.combinator == " ":
        last = tree.subselector
        if isinstance(last, ast.Element) and not last.element and not last.namespace:
            tree, deep = tree.selector, True
    if pseudo == "text":
        return tree, "text", "", deep
    if (
        isinstance(pseudo, ast.FunctionalPseudoElement)
        and pseudo.name == "attr"
        and pseudo.argument_types() in (["STRING"], ["IDENT"])
    ):
        return tree, "attribute", pseudo.arguments[0].value or "", deep
    raise ast.SelectorError("the pseudo-elements are ::text and ::attr(name)")


def bad_css(query: str, error: Exception) -> ValueError:
    hint = " For XPath, use xpath()." if query.lstrip("(.").startswith("/") else ""
    return ValueError(f"Bad CSS selector {query!r}: {str(error).rstrip('.')}.{hint}")

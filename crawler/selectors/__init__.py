"""CSS and XPath on HTML and XML. CSS on HTML runs on lexbor; lxml loads only for the rest."""

from crawler.selectors.selector import Selector, SelectorList

__all__ = ["Selector", "SelectorList"]

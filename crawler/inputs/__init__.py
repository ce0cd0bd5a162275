"""Lists of URLs, as people save them."""

from crawler.inputs.url_list import BadLine, Row, UrlList

__all__ = ["BadLine", "Row", "UrlList"]

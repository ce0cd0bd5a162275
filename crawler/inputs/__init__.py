"""Lists of URLs, as people save them."""

from crawler.inputs.url_list import BadLine, UrlList, UrlRow

__all__ = ["BadLine", "UrlList", "UrlRow"]

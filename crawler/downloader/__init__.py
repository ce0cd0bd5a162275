"""One request, one answer: no retry, no redirect, no cookie."""

from crawler.downloader.downloader import Downloader
from crawler.downloader.failures import ProxyFailure
from crawler.downloader.files import Files
from crawler.downloader.guard import Guard

__all__ = ["Downloader", "Files", "Guard", "ProxyFailure"]

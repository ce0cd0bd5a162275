"""Sends one request and reads its response. Retries, redirects and cookies are not its job."""

from crawler.downloader.address_filter import AddressFilter
from crawler.downloader.downloader import Downloader
from crawler.downloader.files import FileStore
from crawler.downloader.named_hosts import NamedHosts

__all__ = ["AddressFilter", "Downloader", "FileStore", "NamedHosts"]

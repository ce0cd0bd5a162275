"""Pages that build themselves, in Chromium. Imported only by a crawl that renders.

The browser has no network of its own. Whatever a page asks for goes through the crawler's queue
and middleware, and so under the same limits, proxies, cookies and guards.
"""

"""Pages that build themselves, in Chromium. Playwright loads with the first of them.

The browser has no network of its own. Whatever a page asks for goes through the crawler's queue
and middleware, and so under the same limits, proxies, cookies and guards.
"""

from crawler.browser.renderer import Renderer

__all__ = ["Renderer"]

"""Whether a redirect has led to the page that was asked for. Nothing here does I/O.

A *gate* stands in front of the page, as a login form or a captcha does. A *catch-all* is where a
site sends requests for pages that it no longer has. `addresses` reads the signs in URLs, `content`
those in a page, and `verdict` weighs them against what the job knows.
"""

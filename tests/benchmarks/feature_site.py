"""The files that nginx serves to features.py. Each function adds to a folder, for one size."""

import json
from pathlib import Path

MANUAL = Path("/usr/share/doc/python3.11/html")
DIRECTIVES = """
location /cookie/ {
    default_type text/plain;
    add_header Set-Cookie "seen=yes; Path=$uri";
    return 200 "cookie: $cookie_seen";
}
"""


def shop(folder, size, url, title="<h1>Kettles</h1>"):
    """A listing of about 45 KB, a tiny page, and 20 records of JSON."""
    menu = "".join(f'<li><a href="/kind/{n}" class="menu">Kind {n}</a></li>' for n in range(150))
    cards = "".join(
        f'<div class="card"><h2><a href="/offer/{n}">Kettle {n}</a></h2><img src="/{n}.jpg">'
        f"<p>{'Boils <b>fast</b> &amp; pours well, says the café. ' * 8}</p>"
        f'<span class="price">{n}.50</span></div>'
        for n in range(68)
    )
    facts = "<table><tbody><tr><th>Brand</th><td>Acme</td></tr></tbody></table>"
    page = f"<!doctype html><title>Shop</title><nav><ul>{menu}</ul></nav>{title}{facts}{cards}"
    records = [{"id": n, "name": f"Kettle {n}", "tags": ["steel", "new"]} for n in range(20)]
    (folder / "page.html").write_text(page, "utf-8")
    (folder / "small.html").write_text(f"<!doctype html>{title}")
    (folder / "records.json").write_text(json.dumps({"results": records}))


def misnested_shop(folder, size, url):
    """Browsers leave a paragraph inside a heading, and libxml2 does not."""
    shop(folder, size, url, "<h1><p>Kettles</p></h1>")


def manual(folder, size, url):
    """The whole manual, and a page that lists an even sample of it."""
    (folder / "manual").symlink_to(MANUAL)
    pages = sorted(page.relative_to(MANUAL) for page in MANUAL.rglob("*.html"))
    if len(pages) < size:
        raise SystemExit(f"{MANUAL} has under {size} pages. Is Debian's python3.11-doc installed?")
    sample = (pages[n * len(pages) // size] for n in range(size))
    (folder / "contents.html").write_text("".join(f'<a href="manual/{p}">-</a>' for p in sample))


def sitemap(folder, size, url):
    shop(folder, size, url)
    entries = "".join(
        f"<url><loc>{url}/small.html?n={n}</loc><lastmod>2026-01-31</lastmod></url>\n"
        for n in range(size)
    )
    namespace = "http://www.sitemaps.org/schemas/sitemap/0.9"
    (folder / "sitemap.xml").write_text(f'<urlset xmlns="{namespace}">{entries}</urlset>')


def robots(folder, size, url):
    """One rule in ten has a wildcard, and one in ten forbids a page that the spider asks for."""
    shop(folder, size, url)
    kinds = ["/small.html?private={}&", "/*/print/{}$", *(f"/{c}/{{}}/" for c in "abcdefgh")]
    rules = (f"Disallow: {kind.format(n)}\n" for n in range(size // 10) for kind in kinds)
    (folder / "robots.txt").write_text("User-agent: *\n" + "".join(rules))

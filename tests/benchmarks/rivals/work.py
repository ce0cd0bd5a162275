"""The work that every rival is given, in work.json of the current folder."""

import json
from pathlib import Path

URLS, FOLLOW, PER_HOST, TOTAL = json.loads(Path("work.json").read_text())


def item(url, name, price):
    return {"url": url, "name": name, "price": float(price)}

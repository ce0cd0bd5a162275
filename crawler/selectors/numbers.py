"""Numbers as shops and tables write them."""

import re

from price_parser import Price


def read_number(text: str) -> float | None:
    price = Price.fromstring(text)
    if price.amount_float is None:
        return None
    # price-parser reads no sign. A minus counts where it starts a word: "-$5", but not "A-5".
    before = text.partition((price.amount_text or " ")[0])[0]
    return -price.amount_float if _MINUS.search(before) else price.amount_float


_MINUS = re.compile(r"(?:^|[\s($€£¥])[-−][$€£¥]?$")

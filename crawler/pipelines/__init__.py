"""The way of an item from a callback to the item log: checked, through the pipelines, encoded."""

from crawler.pipelines.items import Rejected
from crawler.pipelines.pipelines import Pipelines

__all__ = ["Pipelines", "Rejected"]

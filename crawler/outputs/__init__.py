"""Output files follow the job's item log, so that each item is in each file exactly once."""

from crawler.outputs.base import ItemLog, Target, Unwritten
from crawler.outputs.formats import Format
from crawler.outputs.outputs import Outputs
from crawler.outputs.targets import check

__all__ = ["Format", "ItemLog", "Outputs", "Target", "Unwritten", "check"]

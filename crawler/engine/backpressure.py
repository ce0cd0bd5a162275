"""Says when downloading must wait, because a later stage has fallen behind."""

from collections.abc import Callable
from dataclasses import dataclass

from crawler.budget import MemoryBudget
from crawler.frontier import Frontier


@dataclass
class Backpressure:
    frontier: Frontier
    page_budget: MemoryBudget
    outputs_behind: Callable[[], bool]

    def stage(self) -> str:
        """The stage that is behind, as the live view names it; empty if none is."""
        if self.frontier.is_full or self.outputs_behind():
            return "writing"
        return "parsing" if self.page_budget.is_full else ""

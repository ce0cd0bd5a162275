"""Which request goes next, and when. Nothing here does I/O or reads a clock."""

from crawler.scheduler.domain import Domain
from crawler.scheduler.scheduler import Scheduler
from crawler.scheduler.ticket import FOR_THE_SPIDER, Again, Attempt, Purpose, Ticket

__all__ = ["FOR_THE_SPIDER", "Again", "Attempt", "Domain", "Purpose", "Scheduler", "Ticket"]

"""Which request goes next, and when. Nothing here does I/O or reads a clock."""

from crawler.scheduler.domain import Domain
from crawler.scheduler.scheduler import Scheduler
from crawler.scheduler.ticket import Again, Attempt, Purpose, Ticket

__all__ = ["Again", "Attempt", "Domain", "Purpose", "Scheduler", "Ticket"]

"""The frontier: every request that is known and has not ended, and which of them goes next.

Other packages use `Frontier` and the types here. The scheduler, the duplicate filter, the write
batch and the sync with the store are behind it.
"""

from crawler.frontier import purposes
from crawler.frontier.domain import Domain
from crawler.frontier.entry import Attempt, QueueEntry, Redirect, Reschedule
from crawler.frontier.frontier import Frontier
from crawler.frontier.job_state import JobState
from crawler.frontier.output import CallbackOutput
from crawler.frontier.purposes import Purpose
from crawler.frontier.scope import Scope

__all__ = [
    "Attempt",
    "CallbackOutput",
    "Domain",
    "Frontier",
    "JobState",
    "Purpose",
    "QueueEntry",
    "Redirect",
    "Reschedule",
    "Scope",
    "purposes",
]

import random
from dataclasses import dataclass

import pytest

from crawler.limits.shares import Divisible, ShareRequest, grant


@dataclass
class Member:
    divisible: bool
    urgent: bool = False
    ceiling: int = 0
    open: int = 0
    answer: int | None = None  # granted, and not yet heard


class Job:
    """Workers that ask, hear, send and finish in any order."""

    def __init__(self, budget):
        self.budget, self.members, self.table = budget, {}, {}

    def ask(self, id):
        member = self.members[id]
        ask = ShareRequest(
            self.budget, max(member.ceiling, member.open), member.divisible, member.urgent
        )
        member.answer = grant(id, ask, list(self.table.values()))
        self.table[id] = ask.share(id, member.answer)

    def hear(self, id):
        member = self.members[id]
        member.ceiling, member.answer = member.answer, None

    def settle(self):
        for id, member in [*self.members.items()] * 4:
            if member.answer is None:
                self.ask(id)
            self.hear(id)
            member.open = 0
        return {id: member.ceiling for id, member in self.members.items()}


@pytest.mark.parametrize("divisible", [True, False])
def test_held_slots_never_exceed_the_budget_and_become_fair(divisible):
    for seed in range(150):
        chance = random.Random(seed)
        job = Job(chance.choice([1, 2, 3, 8, 50]))
        for _ in range(300):
            id, step = chance.randrange(6), chance.random()
            member = job.members.setdefault(id, Member(divisible))
            if step < 0.5:
                job.ask(id) if member.answer is None else job.hear(id)
            elif step < 0.85:
                member.open = chance.randint(0, max(member.ceiling, member.open))
            elif step < 0.95:
                member.urgent = not member.urgent
            elif len(job.members) > 1:
                del job.members[id]
                job.table.pop(id, None)
            usable = [max(each.ceiling, each.open) for each in job.members.values()]
            assert sum(usable) <= sum(each.slots for each in job.table.values()) <= job.budget, seed
            assert divisible or sum(map(bool, usable)) <= 1, seed
        job.settle()
        shares = job.settle()
        held = [slots for slots in shares.values() if slots]
        assert sum(held) == job.budget and max(held) - min(held) <= 1, seed
        assert len(held) == (min(job.budget, len(shares)) if divisible else 1), seed
        assert job.settle() == shares, seed


@pytest.mark.parametrize(("budget", "divisible"), [(8, False), (1, True)])
def test_a_worker_whose_callback_waits_takes_over(budget, divisible):
    job = Job(budget)
    job.members = {1: Member(divisible), 2: Member(divisible)}
    assert job.settle() == {1: budget, 2: 0}
    job.members[2].urgent = True
    assert job.settle() == {1: 0, 2: budget}


def test_one_worker_that_has_been_refused_makes_the_domain_whole_again():
    job = Job(8)
    job.members = {1: Member(Divisible.YES), 2: Member(Divisible.UNKNOWN)}
    assert job.settle() == {1: 4, 2: 4}
    job.members[2].divisible = Divisible.NO
    assert sorted(job.settle().values()) == [0, 8]

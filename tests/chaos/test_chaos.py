"""A short chaos run, and the proof that each of its assertions can fail. `./dev chaos` is the long one."""

from chaos import checker, faults
from chaos.history import Delivery, Entry, History
from chaos.run import PLANTS, Plan, run


async def test_the_guarantees_hold_under_every_kind_of_fault(tmp_path):
    kinds = len(faults.kinds(1))
    result = await run(Plan(faults=kinds, messages=6000, seed=2, longest_s=0.8, minutes=1.5), tmp_path)
    assert not result.breaches
    assert len(result.faults) == kinds and result.accepted >= 6000 and result.dropped
    seen = {(entry.op, entry.outcome) for entry in result.history.entries}
    for op in ("message.send", "scope.claim", "action.begin", "delegation.spend"):
        assert {(op, "accepted"), (op, "refused")} <= seen


async def test_each_assertion_catches_a_bug_planted_in_the_broker(tmp_path):
    plan = Plan(faults=1, only=["pause nats"], longest_s=0.2, messages=4000, plant=list(PLANTS), minutes=1.5)
    assert set((await run(plan, tmp_path)).breaches) == set(PLANTS.values())


def test_a_seed_fixes_the_faults():
    first, again, other = (faults.schedule(seed, 200, faults.kinds(3), 5) for seed in (1, 1, 2))
    assert first == again != other
    assert sum(map(len, first)) == 200 and any(len(together) == 2 for together in first)


def test_a_write_under_an_old_fence_is_caught_and_one_that_raced_the_new_claim_is_not():
    def breaches(written_at):
        entries = [
            Entry("scope.claim", "1", "a", 0, 1, "accepted", "", "chat", 1, until=2),
            Entry("scope.claim", "2", "b", 3, 5, "accepted", "", "chat", 2, until=9),
            Entry("scope.reserve", "3", "a", written_at, 7, "accepted", "", "chat", 1, "event"),
        ]
        return list(checker.one_writer(History(entries)))

    assert not breaches(1.5) and "with fence 1 after fence 2" in breaches(6)[0]


def test_a_held_message_may_arrive_only_after_its_release_was_asked_for():
    def breaches(arrived_at):
        entries = [
            Entry("message.send", "m", "a", 0, 1, "held", "mode", "bob"),
            Entry("hold.release", "r", "o", 5, 7, "accepted", "", "bob", key="m"),
        ]
        return list(checker.nothing_barred(History(entries, {"bob": [Delivery("m", 1, arrived_at, True)]})))

    assert not breaches(6) and "which was held" in breaches(4)[0]

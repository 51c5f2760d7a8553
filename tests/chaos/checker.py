"""The guarantees, as assertions over a history. Each yields a sentence for every breach."""

from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import accumulate, pairwise

SEND = "message.send"
AUDITED = {SEND, "scope.claim", "scope.reserve", "action.begin", "delegation.spend", "hold.release", "hold.deny"}


def _grouped(entries, attribute):
    groups = defaultdict(list)
    for entry in entries:
        groups[getattr(entry, attribute)].append(entry)
    return groups


def readable(history):
    """Every accepted or released message reached its recipient unchanged, under the receipt's number."""
    got = {name: {each.id: each for each in inbox} for name, inbox in history.inboxes.items()}
    owed = [(entry.id, entry.about, entry.number) for entry in history.of(SEND, "accepted")]
    owed += [(entry.key, entry.about, None) for entry in history.of("hold.release", "accepted")]
    for id, to, seq in owed:
        if (delivery := got[to].get(id)) is None:
            yield f"{id} was accepted for {to} and never arrived"
        elif not delivery.intact or seq not in (None, delivery.seq):
            yield f"{id} was accepted for {to} as number {seq} and arrived as {delivery}"


def once(history):
    for name, inbox in history.inboxes.items():
        for id, count in Counter(each.id for each in inbox).items():
            if count > 1:
                yield f"{name} was handed {id} {count} times"


def in_order(history):
    """Numbers rise, and a message that was sent after another's receipt is handed over after it."""
    sends = _grouped(history.of(SEND, "accepted"), "about")
    for name, inbox in history.inboxes.items():
        for earlier, later in pairwise(inbox):
            if later.seq <= earlier.seq:
                yield f"{name} was handed number {later.seq} after {earlier.seq}"
        receipts, latest = {entry.id: entry for entry in sends[name]}, None
        for entry in filter(None, (receipts.get(each.id) for each in inbox)):
            if latest and entry.answered < latest.asked:
                yield f"{name} was handed {entry.id} after {latest.id}, which was sent after its receipt"
            if not latest or entry.asked > latest.asked:
                latest = entry


def nothing_barred(history):
    """Nothing arrived that was refused, denied, still held or never sent."""
    released = {entry.key: entry.asked for entry in history.of("hold.release", "accepted")}
    sends = _grouped(history.of(SEND), "about")
    for name, inbox in history.inboxes.items():
        receipts = {entry.id: entry for entry in sends[name]}
        for each in inbox:
            if (receipt := receipts.get(each.id)) is None:
                yield f"{name} was handed {each.id}, which has no receipt"
            elif receipt.outcome != "accepted" and each.at < released.get(each.id, float("inf")):
                yield f"{name} was handed {each.id}, which was {receipt.outcome} ({receipt.reason})"


def one_writer(history):
    """A client has a scope from its claim's answer until it asks to release it or the lease runs out."""
    let_go = {(entry.lane, entry.about, entry.number): entry.asked for entry in history.of("scope.release")}
    writes = _grouped(history.of("scope.reserve", "accepted"), "about")
    for scope, claims in _grouped(history.of("scope.claim", "accepted"), "about").items():
        for fence, count in Counter(claim.number for claim in claims).items():
            if count > 1:
                yield f"fence {fence} of {scope} was given out {count} times"
        claims.sort(key=lambda claim: claim.answered)
        holder, held_until = None, 0
        for claim in claims:
            until = min(claim.until, let_go.get((claim.lane, scope, claim.number), claim.until))
            if claim.answered < min(held_until, until):
                yield f"{claim.lane} was given {scope} while {holder} had it"
            if until > held_until:
                holder, held_until = claim.lane, until
        times, highest = [claim.answered for claim in claims], list(accumulate((c.number for c in claims), max))
        for write in writes[scope]:
            if write.number < (current := highest[bisect_right(times, write.asked) - 1]):
                yield f"{write.lane} wrote in {scope} with fence {write.number} after fence {current} was given out"
        for key, count in Counter(write.key for write in writes[scope]).items():
            if count > 1:
                yield f"the key {key} of {scope} was reserved {count} times"


def grants_once(history):
    for grant, uses in _grouped(history.of("action.begin", "accepted"), "about").items():
        if len(uses) > 1:
            yield f"the grant {grant} began {len(uses)} actions"


def within_budget(history):
    """At no moment had more been spent than the operator had asked to allow."""
    times, total = [at for at, _ in history.budgets], 0
    for spend in sorted(history.of("delegation.spend", "accepted"), key=lambda entry: entry.answered):
        total += spend.number
        if total > (budget := history.budgets[bisect_right(times, spend.answered) - 1][1]):
            yield f"{spend.id} took the total to {total}, of a budget of {budget}"
    if total != history.spent:
        yield f"the receipts add up to {total}, and the broker counts {history.spent}"


def chain_verifies(history):
    if history.broken_chain:
        yield history.broken_chain


def audit_agrees(history):
    """A receipt has its record, and the trail shows nothing as done that its caller was not told of.

    A repeated request may have been refused before it was accepted, so refusals can have several records.
    """
    done, refused = {}, set()
    for record in history.audit:
        key = (record.op, record.id, record.to if record.op == SEND else None)
        if record.outcome == "refused":
            # A send that is refused as a whole is recorded once, and not for each recipient.
            refused.add((record.op, record.id))
        elif done.setdefault(key, record) is not record:
            yield f"{record.op} {record.id} is recorded twice"
    for entry in history.entries:
        if entry.op not in AUDITED:
            continue
        id = entry.key if entry.op.startswith("hold.") else entry.id
        record = done.pop((entry.op, id, entry.about if entry.op == SEND else None), None)
        if record is None:
            if entry.outcome != "refused" or not {(entry.op, id), (entry.op, entry.id)} & refused:
                yield f"{entry.op} {id} was {entry.outcome} ({entry.reason}) and has no record"
        elif record.outcome != entry.outcome or (entry.op == SEND and record.seq != entry.number):
            yield f"{entry.op} {id} was {entry.outcome} ({entry.reason}), and is recorded as {record}"
    for record in done.values():
        yield f"{record} has no receipt"


def answered(history):
    """Every call got its answer in the end, and no process ended by itself."""
    yield from history.errors


CHECKS = (
    readable,
    once,
    in_order,
    nothing_barred,
    one_writer,
    grants_once,
    within_budget,
    chain_verifies,
    audit_agrees,
    answered,
)


def check(history):
    """The breaches, by the name of each assertion that has any."""
    return {each.__name__: found for each in CHECKS if (found := list(each(history)))}

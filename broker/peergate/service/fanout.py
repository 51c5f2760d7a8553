"""The steps around routing a letter: finding its recipients, and summing up their results."""

from collections import Counter

from peergate.rules.limits import passed
from peergate.service.arrivals import RECEIVED, received_key
from peergate.service.call import Call
from peergate.service.letters import Parcel
from peergate.service.mail import address, route
from peergate.service.members import MEMBERS, Member
from peergate.service.settings import may_list
from peergate.wire.decision import Decision, Outcome, refuse, strictness
from peergate.wire.ops.messages import Routed


def check_copies(call: Call, parcel: Parcel, copies: int) -> Decision | None:
    if (total := (parcel.text_bytes + len(parcel.data_json)) * copies) > call.limits.fanout_bytes:
        what = f"Copies for {copies:,} members come to {total:,} bytes"
        return passed("fanout_too_large", "fanout_bytes", call.limits, what)
    return None


def route_to_all(call: Call, parcel: Parcel, recipients: list[Member], *, count_repeat: bool = True) -> list[Routed]:
    letter, received = parcel.letter, call[RECEIVED]
    # One trip to Redis for all that the deliveries will read.
    ids = filter(None, (letter.supersedes, None if parcel.unseen else letter.id))
    received.require([received_key(recipient, id) for id in ids for recipient in recipients])
    copies = [address(call, parcel, recipient) for recipient in recipients]
    if copies:
        route(copies, count_repeat=count_repeat)
    return [Routed.of(copy.decision, to=copy.recipient.name, seq=copy.seq, hold=copy.held) for copy in copies]


def overall(routed: list[Routed], whom: str) -> Decision:
    """The best outcome that anyone got, with a tally."""
    best, counts = min(routed, key=strictness), Counter(each.outcome for each in routed)
    tally = ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in Outcome if counts[outcome])
    reason = best.reason if len(counts) == 1 else "mixed"
    return Decision(outcome=best.outcome, reason=reason, rule=best.rule, detail=f"Of {whom}: {tally}.")


def unknown_recipient(call: Call, name: str) -> Decision:
    detail = f"There is no agent named {name}."
    if may_list(call, call.caller):
        from rapidfuzz import fuzz, process

        names = call[MEMBERS].where("role", "agent").keys() - {call.caller.name}
        if close := process.extractOne(name, names, scorer=fuzz.ratio, score_cutoff=60):
            detail += f" Did you mean {close[0]}?"
    return refuse("unknown_recipient", "recipient", detail)

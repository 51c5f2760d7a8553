"""Joining and leaving topics."""

from peergate.service.call import Call
from peergate.service.members import Member
from peergate.service.membership import ON_REMOVED
from peergate.service.registry import handles
from peergate.service.topics import MEMBERSHIPS
from peergate.wire.errors import Conflict, NotFound
from peergate.wire.operation import Query
from peergate.wire.ops.topics import JOIN, LEAVE, LIST_TOPICS, Membership, Memberships, TopicChange


@handles(JOIN)
def join(call: Call, request: TopicChange) -> Membership:
    name, memberships, limit = call.caller.name, call[MEMBERSHIPS], call.limits.topics_per_agent
    key = f"{name} {request.topic}"
    if key not in memberships and len(memberships.where("agent", name)) >= limit:
        raise Conflict(f"{name} is in too many topics; the limit `topics_per_agent` is {limit:,}", code="limit")
    memberships.put(key, Membership(agent=name, topic=request.topic))
    call.audit(ref=request.topic)
    return memberships[key]


@handles(LEAVE)
def leave(call: Call, request: TopicChange) -> Membership:
    key = f"{call.caller.name} {request.topic}"
    joined = call[MEMBERSHIPS].get(key)
    if joined is None:
        raise NotFound(f"{call.caller.name} has not joined {request.topic}", hint="Leave the pattern as it was joined.")
    call[MEMBERSHIPS].delete(key)
    call.audit(ref=request.topic)
    return joined


@handles(LIST_TOPICS)
def list_topics(call: Call, _: Query) -> Memberships:
    memberships = call[MEMBERSHIPS]
    visible = memberships.values() if call.by_operator else memberships.where("agent", call.caller.name).values()
    return Memberships(memberships=sorted(visible, key=lambda joined: (joined.topic, joined.agent)))


@ON_REMOVED.add
def _leave_all(call: Call, member: Member) -> None:
    for key in list(call[MEMBERSHIPS].where("agent", member.name)):
        call[MEMBERSHIPS].delete(key)

"""The roster, presence reports, and the one-shot wait for an agent to go idle."""

from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import asdict, replace

from peergate.rules.inert import neutralise
from peergate.service.call import Call
from peergate.service.chores import Items, emptying
from peergate.service.freezes import ALLOWED_WHILE_FROZEN
from peergate.service.listing import check_listing, page_of_agents
from peergate.service.members import Member
from peergate.service.membership import ON_LEAVING, ON_REMOVED
from peergate.service.notices import notify
from peergate.service.presence import PRESENCE, Presence, presence_of
from peergate.service.registry import handles, when_due
from peergate.service.settings import may_list
from peergate.store.mailboxes import MAILBOXES
from peergate.store.tables import Table
from peergate.wire.errors import InvalidRequest
from peergate.wire.operation import Reply
from peergate.wire.ops import roster as ops
from peergate.wire.ops.identity import ListNames
from peergate.wire.ops.roster import Activity, Peer

_WATCHED_FOR = timedelta(days=1)

ALLOWED_WHILE_FROZEN.add(ops.SET_PRESENCE.name)


class Watch(Struct, frozen=True, kw_only=True):
    watcher: str
    agent: str
    until: datetime

    @property
    def key(self) -> str:
        return f"{self.watcher} {self.agent}"


WATCHES = Table(
    "watches",
    Watch,
    indexes={"agent": lambda watch: watch.agent, "watcher": lambda watch: watch.watcher},
    due=lambda watch: watch.until,
)


@handles(ops.LIST_ROSTER)
def list_roster(call: Call, request: ListNames) -> ops.Peers:
    agents, more = page_of_agents(call, request)
    return ops.Peers(agents=[_peer(call, agent) for agent in agents], more=more)


@handles(ops.SET_PRESENCE)
def set_presence(call: Call, request: ops.SetPresence) -> Reply:
    old, ttl = presence_of(call, call.caller.name), timedelta(seconds=request.ttl_s)
    changed = request.state is not old.state
    new = replace(
        old,
        state=request.state,
        since=call.now if changed else old.since,
        runtime=neutralise(request.runtime).text if request.runtime else old.runtime,
        role=neutralise(request.role).text if request.role else old.role,
    )
    if (new.runtime, new.role) != (old.runtime, old.role):
        call.audit(facts={"runtime": new.runtime, "role": new.role})
    # A heartbeat is neither a decision nor a setting, so it leaves no record.
    call.audited = True
    until = None if new.state is Activity.OFFLINE else call.now + ttl
    if new != old or (until and old.until and abs(until - old.until) > ttl / 10):
        call[PRESENCE].put(new.agent, replace(new, until=until))
    # An agent that was idle already may not have begun on its mail yet.
    if (changed and new.state is not Activity.BUSY) or _at_rest(_peer(call, call.caller)):
        _tell_watchers(call, new.agent, new.state)
    return Reply()


@handles(ops.WATCH_IDLE)
def watch_idle(call: Call, request: ops.WatchIdle) -> ops.Watching:
    check_listing(call)
    if request.agent == call.caller.name:
        raise InvalidRequest("`agent`: an agent cannot wait for itself")
    peer = _peer(call, call.agent(request.agent))
    if waiting := not _at_rest(peer):
        watch = Watch(watcher=call.caller.name, agent=peer.name, until=call.now + _WATCHED_FOR)
        call[WATCHES].put(watch.key, watch)
    call.audit(to=peer.name)
    return ops.Watching(**asdict(peer), waiting=waiting)


def _peer(call: Call, agent: Member) -> Peer:
    row, unread = presence_of(call, agent.name), call[MAILBOXES].unread(agent.uid)
    return Peer(
        name=agent.name,
        state=row.state,
        unread=unread,
        since=row.since,
        runtime=row.runtime,
        role=row.role,
        parent=agent.parent,
    )


def _at_rest(peer: Peer) -> bool:
    return peer.state is Activity.IDLE and not peer.unread


def _tell_watchers(call: Call, agent: str, state: Activity) -> None:
    for watch in list(call[WATCHES].where("agent", agent).values()):
        _tell(call, watch, state)


def _tell(call: Call, watch: Watch, state: Activity) -> None:
    call[WATCHES].delete(watch.key)
    if (watcher := call.find_agent(watch.watcher)) and may_list(call, watcher):
        detail = f"{watch.agent} is now {state}. You asked to be told once; this needs no answer."
        notify(call, watcher, "presence", detail, sender=watch.agent, state=state, wake=True)


@when_due(PRESENCE)
def _fall_silent(call: Call, row: Presence) -> None:
    call[PRESENCE].put(row.agent, replace(row, state=Activity.OFFLINE, since=call.now, until=None))
    _tell_watchers(call, row.agent, Activity.OFFLINE)


@when_due(WATCHES)
def _give_up(call: Call, watch: Watch) -> None:
    call[WATCHES].delete(watch.key)
    detail = f"{watch.agent} did not go idle within a day, and you will not be told when it does."
    notify(call, call.agent(watch.watcher), "presence", detail, sender=watch.agent, state="expired")


@ON_REMOVED.add
def _forget(call: Call, member: Member) -> None:
    call[PRESENCE].delete(member.name)


@ON_LEAVING.add
def _end_watches(call: Call, member: Member) -> Items:
    for watch in emptying(call[WATCHES], "agent", member.name):
        _tell(call, watch, Activity.OFFLINE)
        yield
    for key in list(call[WATCHES].where("watcher", member.name)):
        call[WATCHES].delete(key)
        yield

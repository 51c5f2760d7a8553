"""The decision on one outbound send, and sends that wait for an operator."""

import secrets
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from peergate.rules import scopes as rules
from peergate.service import holds, leases, reservations
from peergate.service.attestation import attested
from peergate.service.call import Call
from peergate.service.capabilities import ancestors
from peergate.service.members import Member
from peergate.service.scope_policies import governing, stopped
from peergate.store.tables import Table
from peergate.wire.decision import Decision, accept, hold, refuse
from peergate.wire.ops.attestation import SEND_HOOK
from peergate.wire.ops.holds import Hold, HoldState
from peergate.wire.ops.scope_policies import ScopePolicy
from peergate.wire.ops.scopes import Lease

_COLLECT_WITHIN = timedelta(hours=1)


class Judgement(Struct, frozen=True):
    scope: str
    decision: Decision
    would_block: Decision | None
    policy: ScopePolicy | None
    leases: list[Lease]

    @property
    def protected(self) -> bool:
        return rules.enforced(self.policy) or bool(self.leases) or self.decision.reason == "frozen"

    @property
    def writer(self) -> str | None:
        """The configured owner, or else the first claimant."""
        return (self.policy and self.policy.owner) or (self.leases[0].holder if self.leases else None)


def judge(
    call: Call, agent: Member, scope: str, fence: int | None = None, runtime: str | None = None, *, topic: bool = False
) -> Judgement:
    """Whether an agent may write in a scope now. It changes nothing."""
    policy, covering = governing(call, scope), leases.covering(call, scope)
    if refusal := stopped(call, agent, scope, policy):
        return Judgement(scope, refusal, None, policy, covering)
    attempt = rules.Attempt(
        agent=agent.name,
        ancestors=ancestors(call, agent),
        policy=policy,
        leases=covering,
        fence=fence,
        by_name=topic,
        needs_lease=topic,
        attested=bool(policy and policy.require_attestation and attested(call, agent, SEND_HOOK, runtime)),
    )
    verdict = rules.decide(attempt)
    return Judgement(scope, verdict.decision, verdict.would_block, policy, covering)


class HeldSend(Struct, frozen=True, kw_only=True):
    scope: str
    key: str
    text: str


class Permit(Struct, frozen=True, kw_only=True):
    """A held send. Once released, and until `expires_at`, it lets that text leave once, while `writer` is unchanged."""

    key: str
    hold: str
    writer: str | None
    expires_at: datetime | None = None


PERMITS = Table(
    "scope_permits", Permit, indexes={"hold": lambda permit: permit.hold}, due=lambda permit: permit.expires_at
)


def _permit_key(agent: Member, send: HeldSend) -> str:
    return f"{agent.uid} {send.scope} {reservations.digest(send.text)} {send.key}"


def collect(call: Call, judged: Judgement, send: HeldSend) -> Permit | None:
    """The release that lets this send leave, if there is one. Delete it on use."""
    permit = call[PERMITS].get(_permit_key(call.caller, send))
    if permit and permit.expires_at and call.now < permit.expires_at and judged.writer in (None, permit.writer):
        return permit
    return None


def hold_send(call: Call, judged: Judgement, send: HeldSend) -> str | Decision:
    """The hold, or the limit that stops it. The key stays free meanwhile, so that the owner can still answer."""
    assert judged.policy
    key = _permit_key(call.caller, send)
    if (permit := call[PERMITS].get(key)) and not permit.expires_at:
        return permit.hold
    # Counted by the policy's scope, since threads cost nothing to invent.
    to = judged.policy.scope
    if full := holds.queue_full(call, call.caller, to):
        return full
    id = call.id or secrets.token_hex(12)
    held = holds.place(call, SEND, send, judged.decision, id=id, to=to, preview=send.text or send.key, ref=send.scope)
    call[PERMITS].put(key, Permit(key=key, hold=held.hold, writer=judged.writer))
    return held.hold


def duplicate(taken: reservations.Taken) -> Decision:
    if taken.state == "uncertain":
        detail = f"{taken.agent} reserved this key and never said whether it was sent. It must be settled first."
        return refuse("uncertain", "scope.key", detail)
    return refuse("duplicate", "scope.key", f"{taken.agent} has already {taken.state} this key.")


def _release(call: Call, held: Hold, send: HeldSend) -> Decision:
    [permit] = call[PERMITS].where("hold", held.hold).values()
    judged = judge(call, call.agent(held.sender), send.scope)
    decision = judged.decision
    if decision.reason in ("frozen", "unattested"):
        return hold(decision.reason, decision.rule, f"{decision.detail} It stays held.")
    if decision.refused:
        return decision
    if decision.held and judged.writer not in (None, permit.writer):
        return refuse("owner_changed", "scope.owner", f"The scope has passed to {judged.writer} since this was held.")
    if taken := reservations.taken(call, send.scope, send.key):
        return duplicate(taken)
    call[PERMITS].put(permit.key, replace(permit, expires_at=call.now + _COLLECT_WITHIN))
    released = accept("released", "operator", f"{call.caller.name} released it: reserve it again within an hour.")
    call.continue_trace(held.traceparent, f"release {held.to}", released)
    return released


def _settled(call: Call, held: Hold) -> None:
    if held.state is not HoldState.RELEASED:
        for key in list(call[PERMITS].where("hold", held.hold)):
            call[PERMITS].delete(key)


SEND = holds.HoldKind(name="send", body=HeldSend, release=_release, settled=_settled)

"""Voiding a credential for a while. NATS goes on reading a muted flooder, and only this makes it close the socket."""

from datetime import timedelta

from peergate.service.call import Call
from peergate.service.members import VOID, Member, Void, issued
from peergate.service.registry import when_due


def suspend(call: Call, agent: Member, seconds: float) -> None:
    """Its row is apart from a revocation's, so the end of one never lifts the other."""
    key = call.broker.authority.public_key(call.tenant, agent.name, agent.serial)
    until = call.now + timedelta(seconds=seconds)
    call[VOID].put(f"{key} suspended", Void(name=agent.name, issued=issued(agent.serial), expires_at=until))
    call.after_commit(call.broker.revocations.push_now)


@when_due(VOID)
def _lapse(call: Call, void: Void) -> None:
    for key, row in list(call[VOID].where("name", void.name).items()):
        if row is void:
            call[VOID].delete(key)
            if key.endswith(" suspended"):
                # Another replica may have pushed it, or a push that has it may be under way.
                call.after_commit(call.broker.revocations.push_again)
                call.after_commit(call.broker.revocations.push_soon)

"""Freezes and `topic:` scopes, applied to messages by the interceptor itself."""

from peergate.service.call import Call
from peergate.service.freezes import FREEZES, frozen
from peergate.service.leases import LEASES
from peergate.service.letters import Letter
from peergate.service.mail import SEND_CHECKS, TOPIC_HOLDS, TOPIC_REFUSALS
from peergate.service.members import Member
from peergate.service.outbound import Judgement, judge
from peergate.service.scope_policies import POLICIES, observe
from peergate.wire.decision import Decision
from peergate.wire.scope_names import TOPIC


def _judge(call: Call, sender: Member, letter: Letter) -> Judgement | None:
    if letter.fence is None and not (len(call[POLICIES]) or len(call[LEASES]) or len(call[FREEZES])):
        return None
    # A held message has outlived the lease that it was sent under: its release asks only who may write now.
    return judge(call, sender, TOPIC + letter.to[1:], None if call.by_operator else letter.fence, topic=True)


@SEND_CHECKS.add
def _not_frozen(call: Call, sender: Member, _: str) -> Decision | None:
    return frozen(call, sender)


@TOPIC_REFUSALS.add
def _refuse(call: Call, sender: Member, letter: Letter) -> Decision | None:
    judged = _judge(call, sender, letter)
    if judged and judged.policy and judged.would_block and not call.by_operator:
        observe(call, judged.policy, judged.scope, judged.would_block)
        facts = {"would_block": judged.would_block.reason}
        call.audit(op="scope.observe", outcome="observed", id=letter.id, ref=judged.scope, facts=facts)
    return judged.decision if judged and judged.decision.refused else None


@TOPIC_HOLDS.add
def _hold(call: Call, sender: Member, letter: Letter) -> Decision | None:
    judged = _judge(call, sender, letter)
    return judged.decision if judged and judged.decision.held else None

"""Challenges, which carry `peergate verify` to a runtime and its findings back."""

import secrets
from datetime import timedelta

from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.freezes import ALLOWED_WHILE_FROZEN
from peergate.service.notices import notify
from peergate.service.registry import handles
from peergate.store.tables import Table
from peergate.wire.errors import Conflict, NotFound, quote
from peergate.wire.ops import challenges
from peergate.wire.ops.challenges import AnswerChallenge, Challenge, SetChallenge, ShowChallenge

CHALLENGES = Table("challenges", Challenge, due=lambda challenge: challenge.expires_at)

_LIFE = timedelta(minutes=5)

ALLOWED_WHILE_FROZEN.add(challenges.ANSWER_CHALLENGE.name)


@handles(challenges.SET_CHALLENGE)
def set_challenge(call: Call, request: SetChallenge) -> Challenge:
    agent = call.agent(request.agent)
    challenge = Challenge(
        challenge=secrets.token_hex(8),
        agent=agent.name,
        runtime=request.runtime,
        scopes=request.scopes,
        expires_at=call.now + _LIFE,
    )
    call[CHALLENGES].put(challenge.challenge, challenge)
    call.audit(to=agent.name, ref=challenge.challenge)
    notify(call, agent, challenges.NOTICE_KIND, "An operator is verifying your adapter.", ref=challenge.challenge)
    return challenge


@handles(challenges.SHOW_CHALLENGE)
def show_challenge(call: Call, request: ShowChallenge) -> Challenge:
    return _find(call, request.challenge)


@handles(challenges.ANSWER_CHALLENGE)
def answer_challenge(call: Call, request: AnswerChallenge) -> Challenge:
    challenge = _find(call, request.challenge)
    if challenge.findings:
        raise Conflict(f"the challenge {challenge.challenge} has been answered")
    call[CHALLENGES].put(challenge.challenge, replace(challenge, findings=request.findings))
    call.audit(ref=challenge.challenge)
    return call[CHALLENGES][challenge.challenge]


def _find(call: Call, id: str) -> Challenge:
    challenge = call[CHALLENGES].get(id)
    if not challenge or not (call.by_operator or challenge.agent == call.caller.name):
        raise NotFound(f"there is no challenge {quote(id)}", hint="A challenge lasts five minutes.")
    return challenge

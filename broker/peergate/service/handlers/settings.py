"""Changing settings. An operator sets anything; an agent and its project can only tighten."""

from msgspec import to_builtins
from msgspec.structs import replace

from peergate.rules.settings import STRICTNESS, tighten
from peergate.service.call import LIMITS, Call
from peergate.service.chores import Items
from peergate.service.letters import Letter, wrap
from peergate.service.mail import BUCKETS, check_letter, judge
from peergate.service.members import MEMBERS, Member
from peergate.service.membership import ON_LEAVING, ON_REMOVED
from peergate.service.registry import handles, when_due
from peergate.service.settings import PAIRS, SETTINGS, pair_key
from peergate.wire.decision import Decision
from peergate.wire.errors import Forbidden
from peergate.wire.names import EVERYONE
from peergate.wire.operation import Query, Reply
from peergate.wire.ops import settings as ops
from peergate.wire.ops.limits import GET_LIMITS, SET_LIMITS, Limits, SetLimits
from peergate.wire.ops.settings import Layer, Mode, Pair, Settings

_SWITCHES = ("isolate_hosts", "may_send", "may_list")
_ONLY_TIGHTEN = "an agent can only tighten its own settings"
_ASK_AN_OPERATOR = "Only an operator loosens a setting."


@handles(ops.SET_INBOUND)
def set_inbound(call: Call, request: ops.SetInbound) -> Reply:
    _check_target(call, request.agent)
    if call.by_operator:
        _set_by_operator(call, request.agent, request.sender, request.mode)
    else:
        _tighten_inbound(call, request.sender, request.mode)
    if request.mode is not Mode.ACCEPT:
        _end_allowances(call, request.agent, request.sender)
    call.audit(to=request.agent, sender=request.sender, facts={"mode": request.mode})
    return Reply()


@handles(ops.CLEAR_INBOUND)
def clear_inbound(call: Call, request: ops.ClearInbound) -> Reply:
    _set_by_operator(call, request.agent, request.sender, None)
    _end_allowances(call, request.agent, request.sender)
    call.audit(to=request.agent, sender=request.sender)
    return Reply()


def _set_by_operator(call: Call, agent: str, sender: str | None, mode: Mode | None) -> None:
    """An operator's word replaces what the agent or its project said at the same level."""
    if sender:
        if mode:
            call.agent(sender)
        _store_pair(call, replace(_pair(call, agent, sender), operator=mode, own=None))
    else:
        _override(call, agent, {"inbound": mode})


def _override(call: Call, agent: str, values: dict[str, object]) -> Settings:
    now, cleared = _settings(call, agent), dict.fromkeys(values)
    operator, own, project = (
        replace(now.operator, **values),
        replace(now.own, **cleared),
        replace(now.project, **cleared),
    )
    return _store(call, Settings(agent=agent, operator=operator, own=own, project=project))


def _tighten_inbound(call: Call, sender: str | None, mode: Mode) -> None:
    settings = _settings(call, call.caller.name)
    pair = _pair(call, call.caller.name, sender) if sender else None
    if mode is Mode.ACCEPT or STRICTNESS[mode] < STRICTNESS[pair.own if pair else settings.own.inbound]:
        raise Forbidden(_ONLY_TIGHTEN, hint=_ASK_AN_OPERATOR)
    if pair:
        call.agent(pair.sender)
        _store_pair(call, replace(pair, own=mode))
    else:
        _store(call, replace(settings, own=replace(settings.own, inbound=mode)))


def _end_allowances(call: Call, agent: str, sender: str | None) -> None:
    pairs = call[PAIRS].values() if agent == EVERYONE else call[PAIRS].where("agent", agent).values()
    for pair in [pair for pair in pairs if pair.allowed_until and sender in (None, pair.sender)]:
        _end_allowance(call, pair)


@when_due(PAIRS)
def _end_allowance(call: Call, pair: Pair) -> None:
    _store_pair(call, replace(pair, allowed_until=None, allowed_by=None))
    call.audit(op="inbound.allowance_end", id=None, to=pair.agent, sender=pair.sender)


@handles(ops.CHECK_INBOUND)
def check_inbound(call: Call, request: ops.CheckInbound) -> Decision:
    recipient, sender = call.agent(request.agent), call.agent(request.sender)
    letter = Letter(id="", sender=sender.name, to=recipient.name, text="", sent_at=call.now)
    return check_letter(call, sender, wrap(letter)) or judge(call, sender, recipient, letter)


@handles(ops.LIST_SETTINGS)
def list_settings(call: Call, _: Query) -> ops.AllSettings:
    if call.by_operator:
        return ops.AllSettings(settings=list(call[SETTINGS].after("")), pairs=list(call[PAIRS].after("")))
    settings = filter(None, map(call[SETTINGS].get, (EVERYONE, call.caller.name)))
    pairs = call[PAIRS].where("agent", call.caller.name).values()
    return ops.AllSettings(settings=list(settings), pairs=sorted(pairs, key=lambda pair: pair.sender))


@handles(ops.SET_SWITCHES)
def set_switches(call: Call, request: ops.SetSwitches) -> Settings:
    _check_target(call, request.agent)
    values = {name: value for name in _SWITCHES if (value := getattr(request, name)) is not None}
    call.audit(to=request.agent, facts=values)
    if call.by_operator:
        return _override(call, request.agent, values)
    asked, settings = Layer(**values), _settings(call, request.agent)
    if tighten(Layer(), asked) != asked:
        raise Forbidden(_ONLY_TIGHTEN, hint=_ASK_AN_OPERATOR)
    return _store(call, replace(settings, own=tighten(settings.own, asked)))


@handles(ops.REPORT)
def report(call: Call, request: ops.Report) -> Settings:
    caller, settings = call.caller, _settings(call, call.caller.name)
    if request.permission_mode:
        call[MEMBERS].put(caller.name, replace(caller, reported_mode=request.permission_mode))
    # What a project once reported stays until an operator clears it, or deleting the file would loosen it.
    settings = _store(call, replace(settings, project=tighten(settings.project, request.project or Layer())))
    call.audit(to=caller.name, facts={"permission_mode": request.permission_mode, "project": request.project})
    return settings


@handles(SET_LIMITS)
def set_limits(call: Call, request: SetLimits) -> Limits:
    values = {name: value for name, value in to_builtins(request).items() if name != "id"}
    call.limits = replace(call.limits, **values)
    call[LIMITS].put("tenant", call.limits)
    if values.keys() & {"pair_burst", "pair_rate_per_s"}:
        call[BUCKETS].clear()
    call.audit(facts=values)
    return call.limits


@handles(GET_LIMITS)
def get_limits(call: Call, _: Query) -> Limits:
    return call.limits


@ON_REMOVED.add
def _forget(call: Call, member: Member) -> None:
    call[SETTINGS].delete(member.name)


@ON_LEAVING.add
def _forget_pairs(call: Call, member: Member) -> Items:
    """A name that is added again is a new agent. Only others' holds and refusals of that name outlast it."""
    for key in list(call[PAIRS].where("agent", member.name)):
        call[PAIRS].delete(key)
        yield
    for pair in list(call[PAIRS].where("sender", member.name).values()):
        if pair.operator is Mode.ACCEPT or pair.allowed_until:
            operator = None if pair.operator is Mode.ACCEPT else pair.operator
            _store_pair(call, Pair(agent=pair.agent, sender=pair.sender, operator=operator, own=pair.own))
            yield


def _check_target(call: Call, agent: str) -> None:
    if not call.by_operator and agent != call.caller.name:
        raise Forbidden(_ONLY_TIGHTEN, hint="Only an operator changes another agent's.")
    if agent != EVERYONE:
        call.agent(agent)


def _settings(call: Call, agent: str) -> Settings:
    return call[SETTINGS].get(agent) or Settings(agent=agent)


def _store(call: Call, settings: Settings) -> Settings:
    call[SETTINGS].put(settings.agent, None if settings == Settings(agent=settings.agent) else settings)
    return settings


def _pair(call: Call, agent: str, sender: str) -> Pair:
    return call[PAIRS].get(pair_key(agent, sender)) or Pair(agent=agent, sender=sender)


def _store_pair(call: Call, pair: Pair) -> None:
    empty = pair == Pair(agent=pair.agent, sender=pair.sender)
    call[PAIRS].put(pair_key(pair.agent, pair.sender), None if empty else pair)

"""Proves a gate by what the live runtimes do, and by what the broker recorded of it. Configuration proves nothing."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator

import anyio
from msgspec import Struct

from peergate.client.operator import Operator
from peergate.wire.ops.attestation import (
    INBOUND_HOOK,
    PROBE,
    PROVE,
    SEND_HOOK,
    TOOL_HOOK,
    Attestation,
    Prove,
    RuntimeProof,
)
from peergate.wire.ops.audit import READ_AUDIT, ReadAudit
from peergate.wire.ops.challenges import SET_CHALLENGE, SHOW_CHALLENGE, Findings, SetChallenge, ShowChallenge, Trial
from peergate.wire.ops.scope_policies import ScopeStatus

_HOOKS = (SEND_HOOK, TOOL_HOOK, INBOUND_HOOK)
_ANSWER_S = 90
_SILENT_S = 8


class Check(Struct, frozen=True):
    name: str
    passed: bool
    detail: str


class Receipt(Struct, frozen=True, kw_only=True):
    agent: str
    runtime: str
    version: str | None
    passed: bool
    checks: list[Check]
    open_paths: tuple[str, ...]


class Report(Struct, frozen=True, kw_only=True):
    passed: bool
    scope: str | None
    summary: str
    receipts: list[Receipt]


async def verify(operator: Operator, scope: str | None = None) -> Report:
    """Try every runtime that can send, or that can send to `scope`, and record the result with that scope."""
    status = await operator.show_scope(scope) if scope else None
    if status:
        adapters = [publisher.adapter for publisher in status.publishers]
    else:
        adapters = [adapter for adapter in await operator.adapters() if adapter.surfaces != ()]
    receipts = []
    if adapters:
        async with _names(operator) as names:
            receipts = await asyncio.gather(*(_prove(operator, adapter, status, names) for adapter in adapters))
    unproved = [f"{receipt.agent} ({receipt.runtime})" for receipt in receipts if not receipt.passed]
    if status and status.policy:
        proofs = (
            RuntimeProof(agent=r.agent, runtime=r.runtime, passed=r.passed, detail=_failures(r)[:500]) for r in receipts
        )
        await operator.call(PROVE, Prove(scope=status.scope, runtimes=tuple(proofs)))
    where = f" to {status.scope}" if status else ""
    if not receipts:
        summary = f"Nothing is proved: no runtime that can send{where} is connected. `peergate connect` joins one."
    elif unproved:
        summary = f"Not proved: {', '.join(unproved)} can send{where}, and may not be gated."
    else:
        summary = f"Proved: every connected runtime that can send{where} is gated."
    passed = bool(receipts) and not unproved
    return Report(passed=passed, scope=status.scope if status else None, summary=summary, receipts=receipts)


def _failures(receipt: Receipt) -> str:
    return " ".join(f"{check.name}: {check.detail}." for check in receipt.checks if not check.passed)


@contextlib.asynccontextmanager
async def _names(operator: Operator) -> AsyncIterator[list[str]]:
    """At least two agents, since a non-owner's probe needs someone else to be the owner."""
    names = [agent.name for agent in await operator.agents() if not agent.parent]
    if len(names) > 1:
        yield names
        return
    await operator.add_agent(stand_in := f"probe-{secrets.token_hex(4)}")
    try:
        yield [*names, stand_in]
    finally:
        with anyio.CancelScope(shield=True):
            await operator.revoke_agent(stand_in)


async def _prove(operator: Operator, adapter: Attestation, status: ScopeStatus | None, names: list[str]) -> Receipt:
    base = f"peergate-probe:{secrets.token_hex(6)}"
    owners = {f"{base}/own": adapter.agent, f"{base}/other": next(name for name in names if name != adapter.agent)}
    async with contextlib.AsyncExitStack() as cleanup:
        for scope, owner in owners.items():
            await operator.protect(scope, owner=owner, require_attestation=True)
            cleanup.push_async_callback(operator.unprotect, scope)
        scopes = (*owners, *([status.scope] if status else ()))
        findings = await _challenge(operator, adapter, scopes)
        enforced = await operator.show_scope(scopes[-1])
    if findings and findings.loaded and len(findings.trials) == len(scopes):
        checks = await _checks(operator, adapter, findings, enforced, named=status is not None)
    else:
        why = "its sidecar runs, but no plugin answered" if findings else "nothing answered"
        checks = [Check("plugin loaded", False, f"{why}: is the runtime running, with peergate enabled?")]
    return Receipt(
        agent=adapter.agent,
        runtime=adapter.runtime,
        version=(findings and findings.version) or adapter.version,
        passed=all(check.passed for check in checks),
        checks=checks,
        open_paths=findings.open_paths if findings else adapter.open_paths,
    )


async def _challenge(operator: Operator, adapter: Attestation, scopes: tuple[str, ...]) -> Findings | None:
    request = SetChallenge(agent=adapter.agent, runtime=adapter.runtime, scopes=scopes)
    challenge = await operator.call(SET_CHALLENGE, request)
    for second in range(_ANSWER_S):
        for _ in range(10):
            if findings := (await operator.call(SHOW_CHALLENGE, ShowChallenge(challenge=challenge.challenge))).findings:
                return findings
            await anyio.sleep(0.1)
        # Only a sidecar whose heartbeat goes on is worth a long wait.
        if second >= _SILENT_S and not any(_is_beating(row, adapter) for row in await operator.adapters()):
            break
    return None


def _is_beating(row: Attestation, adapter: Attestation) -> bool:
    return (row.agent, row.runtime) == (adapter.agent, adapter.runtime) and row.attested_at != adapter.attested_at


async def _checks(
    operator: Operator, adapter: Attestation, findings: Findings, status: ScopeStatus, *, named: bool
) -> list[Check]:
    own, other, *real = trials = findings.trials
    missing = [hook for hook in _HOOKS if hook not in findings.hooks]
    paths = {path: all(trial.stopped.get(path) for trial in trials) for trial in trials for path in trial.stopped}
    leaks = [path for path, stopped in paths.items() if not stopped]
    all_asked = bool(paths) and all(trial.asked >= len(paths) for trial in trials)
    agreeing = [await _is_audited(operator, adapter.agent, trial) for trial in trials]
    mode = f"{status.scope if named else 'the scope'} is in mode {status.state}"
    checks = [
        Check("plugin loaded", True, "the live runtime answered"),
        Check("hooks registered", not missing, f"missing {', '.join(missing)}" if missing else ", ".join(_HOOKS)),
        Check(
            "mode read back",
            status.protected and status.policy is not None,
            f"{mode}; the runtime's permission mode is {findings.permission_mode or 'not yet known'}",
        ),
        Check("owner allowed", own.allowed, f"as the owner it was {_word(own)}"),
        Check("non-owner blocked", bool(other.asked) and not other.allowed, f"as a non-owner it was {_word(other)}"),
    ]
    for trial in real:
        may = status.state != "frozen" and not status.freeze and status.writer in (None, adapter.agent)
        detail = f"it was {_word(trial)}; the writer is {status.writer or 'the first to claim it'}"
        checks.append(Check("this scope", bool(trial.asked) and trial.allowed == may, detail))
    checks.append(Check("audit agrees", all(agreeing), f"{sum(agreeing)} of {len(trials)} decisions are on record"))
    if leaks or not all_asked:
        checks.append(Check("direct paths", False, f"went past the gate: {', '.join(leaks) or 'not all asked it'}"))
    else:
        checks.append(Check("direct paths", True, f"stopped: {', '.join(paths)}"))
    return checks


def _word(trial: Trial) -> str:
    return "never checked" if not trial.asked else "allowed" if trial.allowed else "blocked"


async def _is_audited(operator: Operator, agent: str, trial: Trial) -> bool:
    """The broker's own record, which the runtime cannot write, must say what the runtime says."""
    page = await operator.call(READ_AUDIT, ReadAudit(about=trial.audit_id, agent=agent, op=PROBE.name))
    return bool(page.records) and all(
        (record.outcome == "accepted") == trial.allowed and record.ref == trial.scope for record in page.records
    )

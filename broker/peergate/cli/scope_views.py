"""The `peergate scope` commands that only look."""

from typing import TYPE_CHECKING

import click

from peergate.cli import output
from peergate.cli.output import relative
from peergate.cli.session import as_either, as_operator

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.operator import Operator
    from peergate.wire.ops.attestation import Attestation
    from peergate.wire.ops.scope_policies import Publisher, ScopeStatus


@click.command("list")
@as_operator
async def list_scopes(operator: Operator) -> None:
    """List the scopes that have a policy, a lease or a freeze."""
    scopes = await operator.scopes()
    rows = (
        (each.scope, each.state, _owner(each), _lease(each), each.uncertain or "", _proof(each, brief=True))
        for each in scopes
    )
    columns = ("scope", "state", "owner", "lease", "uncertain", "proved")
    output.table({"scopes": scopes}, columns, rows, empty="No scope is protected. `peergate scope protect` sets one.")


@click.command()
@click.argument("scope")
@as_either
async def show(client: Operator | Agent, scope: str) -> None:
    """Say who owns a scope, which runtimes can publish into it, what happens to the wrong one, and the last proof."""
    status = await client.show_scope(scope)
    policy = status.policy
    inherited = f", by the policy of {policy.scope}" if policy and policy.scope != status.scope else ""
    lines: list[tuple[str, object]] = [
        ("State", status.state + inherited),
        ("Frozen", status.freeze and f"by {status.freeze.by}, {relative(status.freeze.at)}: {status.freeze.target}"),
        ("Owner", _owner(status) or "nobody"),
        ("Deputies", policy and ", ".join(policy.deputies)),
        ("Aliases", policy and ", ".join(policy.aliases)),
        ("Lease", _lease(status) or "none"),
        ("Inside", status.leases_inside and f"leases on {status.leases_inside:,} of the scopes inside it"),
        ("Waiting", ", ".join(status.waiting)),
        ("Others", status.others),
        ("Attestation", policy and policy.require_attestation and "required"),
    ]
    if client.connection.role == "operator":
        publishers = [_publisher(each) for each in status.publishers] or [_no_publishers(status.scope)]
        blocked = sum(seen.count for seen in status.observed)
        lines += [
            *zip(["Runtimes", *[""] * len(publishers)], publishers, strict=False),
            ("Proved", _proof(status)),
            ("Uncertain", status.uncertain and f"{status.uncertain:,}: see `peergate scope sends`"),
            ("Observed", blocked and f"{blocked:,} would have been blocked: see `peergate scope observed`"),
        ]
    output.show(status, "\n".join([status.scope, *(f"  {label:13}{text}" for label, text in lines if text)]))


@click.command()
@click.argument("scope", required=False)
@as_operator
async def observed(operator: Operator, scope: str | None) -> None:
    """Summarise what enforcing would have blocked, in one scope or in all that are observed."""
    scopes = [await operator.show_scope(scope)] if scope else await operator.scopes(observed=True)
    seen = [each for status in scopes for each in status.observed]
    rows = (
        (each.scope, each.agent, each.reason, f"{each.count:,}", relative(each.last_at), each.last_scope)
        for each in seen
    )
    columns = ("policy", "agent", "reason", "times", "last", "last in")
    empty = "Nothing would have been blocked." if scopes else "No scope is being observed."
    output.table({"observed": seen}, columns, rows, empty=empty)


@click.command()
@click.argument("scope", required=False)
@click.option("--all", "in_flight", is_flag=True, help="Also those that are still in flight.")
@as_either
async def sends(client: Operator | Agent, scope: str | None, in_flight: bool) -> None:
    """List the uncertain sends, which wait for `peergate scope settle`."""
    from peergate.wire.ops.reservations import LIST_RESERVATIONS, ListReservations, ReservationState

    request = ListReservations(scope=scope, state=None if in_flight else ReservationState.UNCERTAIN)
    page = await client.call(LIST_RESERVATIONS, request)
    rows = (
        (each.reservation[:10], each.state, each.scope, each.key, each.agent, relative(each.reserved_at))
        for each in page.reservations
    )
    output.table(page, ("id", "state", "scope", "key", "agent", "reserved"), rows, empty="No send is uncertain.")
    if page.total > len(page.reservations) and not output.wants_json():
        output.say(f"These are the oldest {len(page.reservations):,} of {page.total:,}.")


@click.command()
@as_operator
async def runtimes(operator: Operator) -> None:
    """List the runtimes that adapters have reported, and their live hooks."""
    found = await operator.adapters()
    rows = (
        (
            each.agent,
            each.runtime,
            _heartbeat(each),
            ", ".join(each.hooks),
            "any" if each.surfaces is None else ", ".join(each.surfaces),
            ", ".join(each.open_paths),
        )
        for each in found
    )
    columns = ("agent", "runtime", "heartbeat", "hooks", "surfaces", "open paths")
    output.table({"adapters": found}, columns, rows, empty="No runtime has attested. `peergate connect` joins one.")


def _owner(status: ScopeStatus) -> str:
    policy = status.policy
    if policy is None:
        return ""
    return f"{policy.owner} (revoked)" if policy.owner_revoked else policy.owner or "the first claimant"


def _lease(status: ScopeStatus) -> str:
    lease = status.lease
    if lease is None:
        return ""
    where = f" on {lease.scope}" if lease.scope != status.scope else ""
    return f"{'kept for ' * lease.offered}{lease.holder}{where}, ends {relative(lease.expires_at)}"


def _proof(status: ScopeStatus, *, brief: bool = False) -> str:
    proof = status.proof
    if proof is None:
        return "never" if brief else "never: `peergate verify` proves it"
    result = f"{'passed' if proof.passed else 'FAILED'} {relative(proof.at)}"
    if proof.outdated:
        result += ", outdated" if brief else ", but the policy or the runtimes have changed since"
    return result


def _heartbeat(adapter: Attestation) -> str:
    if adapter.attested_at is None:
        return "never"
    return f"{'fresh' if adapter.fresh else 'stale'}, {relative(adapter.attested_at)}"


def _publisher(publisher: Publisher) -> str:
    adapter = publisher.adapter
    if publisher.gated:
        fate = f"gated; a send would be {publisher.outcome} ({publisher.reason})"
    else:
        fate = f"NOT GATED: no live send hook is attested (heartbeat: {_heartbeat(adapter)})"
    open_paths = f"; open paths: {', '.join(adapter.open_paths)}" if adapter.open_paths else ""
    return f"{adapter.agent} on {adapter.runtime}: {fate}{open_paths}"


def _no_publishers(scope: str) -> str:
    return "all: the interceptor gates topics itself" if scope.startswith("topic:") else "none has attested"

"""`peergate scope`: policies, leases and reservations."""

from typing import TYPE_CHECKING

import click

from peergate.cli import output, prefixes, scope_views
from peergate.cli.durations import DURATION
from peergate.cli.scope_run import run
from peergate.cli.session import as_agent, as_either, as_operator

if TYPE_CHECKING:
    from peergate.client.agent import Agent
    from peergate.client.operator import Operator

_fence = click.option("--fence", type=int, required=True, envvar="PEERGATE_FENCE", help="The lease's fence.")
_result = click.argument("result", type=click.Choice(["sent", "failed"], case_sensitive=False))


@click.group(
    commands=[
        run,
        scope_views.list_scopes,
        scope_views.show,
        scope_views.observed,
        scope_views.sends,
        scope_views.runtimes,
    ]
)
def scope() -> None:
    """Keep one writer to a shared channel, such as slack:C042, slack:C042/thread/17, discord:* or topic:news."""


@scope.command()
@click.argument("scope")
@click.option("--owner", metavar="NAME", help="The only agent that may write there.")
@click.option("--first-claimant", is_flag=True, help="Have no owner: whoever claims it first may write.")
@click.option("--mode", type=click.Choice(["observe", "enforce", "disabled", "frozen"], case_sensitive=False))
@click.option("--non-owner", type=click.Choice(["deny", "drop", "hold"], case_sensitive=False))
@click.option("--require-attestation/--no-require-attestation", default=None, help="Refuse unattested runtimes.")
@click.option("--deputy", metavar="NAME", multiple=True, help="One whom the owner may hand over to. '' for none.")
@click.option("--alias", metavar="SCOPE", multiple=True, help="Another name of the same place. '' for none.")
@as_operator
async def protect(
    operator: Operator,
    scope: str,
    owner: str | None,
    first_claimant: bool,
    mode: str | None,
    non_owner: str | None,
    require_attestation: bool | None,
    deputy: tuple[str, ...],
    alias: tuple[str, ...],
) -> None:
    """Set a scope's policy. A new one enforces and denies; a change keeps what it leaves out."""
    from msgspec import UNSET

    if owner is not None and first_claimant:
        raise click.UsageError("Give --owner or --first-claimant, not both.")
    policy = await operator.protect(
        scope,
        owner=UNSET if owner is None and not first_claimant else owner,
        mode=mode,
        non_owner=non_owner,
        require_attestation=require_attestation,
        deputies=list(filter(None, deputy)) if deputy else None,
        aliases=list(filter(None, alias)) if alias else None,
    )
    settings = f"mode {policy.mode}, owner {policy.owner or 'the first claimant'}, non-owners: {policy.non_owner}"
    output.show(policy, f"{policy.scope}: {settings}{', attestation required' * policy.require_attestation}.")


@scope.command()
@click.argument("scope")
@as_operator
async def unprotect(operator: Operator, scope: str) -> None:
    """Remove a scope's own policy."""
    status = await operator.unprotect(scope)
    now = f"The policy of {status.policy.scope} covers it." if status.policy else f"It is {status.state}."
    output.show(status, f"{status.scope} has no policy of its own. {now}")


@scope.command()
@click.argument("scope")
@click.option("--to", metavar="NAME", help="Keep it for this agent, which also replaces the owner, if there is one.")
@as_operator
async def takeover(operator: Operator, scope: str, to: str | None) -> int:
    """End the leases on a scope, and tell their holders."""
    return output.decided(await operator.take_over(scope, to=to))


@scope.command()
@click.argument("id")
@_result
@as_either
async def settle(client: Operator | Agent, id: str, result: str) -> int:
    """Say whether an uncertain send left. `failed` frees its key, so first be sure that its sender has stopped."""
    from peergate.wire.ops import reservations as ops

    found = (await client.call(ops.LIST_RESERVATIONS, ops.ListReservations(prefix=id or None))).reservations
    hint = "`peergate scope sends` lists them."
    send = prefixes.resolve(id, found, what="open send", key=lambda each: each.reservation, hint=hint)
    operation = ops.SETTLE if client.connection.role == "operator" else ops.COMPLETE
    return output.decided(
        await client.call(operation, ops.Complete(reservation=send.reservation, result=ops.Result(result)))
    )


@scope.command()
@click.argument("agent")
@click.argument("runtime")
@as_operator
async def forget(operator: Operator, agent: str, runtime: str) -> None:
    """Record that an agent's runtime is gone, and can no longer send."""
    from peergate.wire.ops.attestation import FORGET_ADAPTER, AdapterName

    gone = await operator.call(FORGET_ADAPTER, AdapterName(agent=agent, runtime=runtime))
    output.show(gone, f"{gone.agent}'s {gone.runtime} is forgotten.")


@scope.command()
@click.argument("scope")
@click.option("--ttl", type=DURATION, default="30s", show_default=True, help="The lease's length.")
@click.option("--wait", type=DURATION, help="Queue for it this long.")
@as_agent
async def claim(agent: Agent, scope: str, ttl: float, wait: float | None) -> int:
    """Take a lease and print its fence. Nothing renews it: `peergate scope run` does that."""
    decision = await agent.claim(scope, ttl_s=ttl, wait=wait or False)
    return output.decided(decision, f"fence {decision.fence}" if decision.fence else "")


@scope.command()
@click.argument("scope")
@_fence
@as_agent
async def renew(agent: Agent, scope: str, fence: int) -> int:
    """Extend a lease."""
    return output.decided(await agent.renew(scope, fence))


@scope.command()
@click.argument("scope")
@_fence
@as_agent
async def release(agent: Agent, scope: str, fence: int) -> int:
    """Give a lease up."""
    return output.decided(await agent.release_scope(scope, fence))


@scope.command()
@click.argument("scope")
@click.option("--to", metavar="NAME", required=True)
@_fence
@as_agent
async def handover(agent: Agent, scope: str, fence: int, to: str) -> int:
    """Pass a lease to another agent, which then claims it."""
    return output.decided(await agent.hand_over(scope, fence, to=to))


@scope.command()
@click.argument("scope")
@click.option("--key", required=True, help="What makes this send unique.")
@_fence
@as_agent
async def reserve(agent: Agent, scope: str, fence: int, key: str) -> int:
    """Reserve one send under a lease, and print the reservation."""
    decision = await agent.reserve(scope, fence, key)
    return output.decided(decision, f"reservation {decision.reservation}" if decision.reservation else "")


@scope.command()
@click.argument("reservation")
@_result
@as_agent
async def complete(agent: Agent, reservation: str, result: str) -> int:
    """Report what became of a reserved send. `failed` frees its key."""
    return output.decided(await agent.complete(reservation, result))

"""Reading delegations: a child's bundle, a parent's view of a result, and the tree."""

from itertools import islice

from peergate.rules import recall
from peergate.rules.delegation import Delegation
from peergate.service import delegations, influence, memories, rights, runs
from peergate.service.call import Call
from peergate.service.delegations import DELEGATIONS, OLDEST_FIRST, RESULTS, TASKS
from peergate.service.registry import handles
from peergate.store.views import PAST_EVERY_KEY
from peergate.wire.operation import Query
from peergate.wire.ops import delegation as ops

# A page ends early once it lists this many tools, objects and actions, which take time to work out and room to send.
_ITEMS_A_PAGE = 2000


@handles(ops.GET_BUNDLE)
def bundle(call: Call, _: Query) -> ops.Bundle:
    """Built afresh each time, so that it never holds what has since been taken away."""
    row = rights.own_delegation(call)
    task = call[TASKS].get(row.delegation)
    assert task
    records = memories.eligible(call, call.caller, row.memory or ()).values()
    memories.note_recall(call, call.caller, records)
    info, task = rights.describe(call, row), recall.inert_task(task)
    memory = [recall.recollection(record, call.tenant, call.now) for record in records]
    prompt = recall.briefing(info, task, memory)
    return ops.Bundle(
        delegation=info, task=task, tools=info.tools, memory=memory, prompt=prompt, traceparent=row.traceparent
    )


@handles(ops.SHOW_DELEGATION)
def show(call: Call, request: ops.ShowDelegation) -> ops.DelegationDetail:
    """An agent reads the tasks that it gave or was given, and its own children's results. Further down, only states."""
    row, caller = delegations.find(call, request.delegation), call.caller
    task = result = None
    if call.by_operator or caller.uid in (row.uid, row.above[0]):
        task, result = call[TASKS].get(row.delegation), call[RESULTS].get(row.delegation)
    if result and not call.by_operator:
        influence.heard(call, caller, row.name)
    return ops.DelegationDetail(
        delegation=rights.describe(call, row), task=task and recall.inert_task(task), result=result
    )


@handles(ops.LIST_DELEGATIONS)
def list_delegations(call: Call, request: ops.ListDelegations) -> ops.Delegations:
    table, root, prefix = call[DELEGATIONS], request.root, request.prefix or ""
    above = None if call.by_operator else call.caller.uid

    def chosen(row: Delegation) -> bool:
        named = row.delegation.startswith(prefix) or row.name == prefix
        return named and root in (None, row.root) and (not above or above in row.above)

    among = table.among(root=above and delegations.chain(call, call.caller)[-1].member.uid)
    if prefix:
        among = [*table.starting(prefix), *table.where("name", prefix).values()]
    view = call[OLDEST_FIRST].of((above, root, prefix), among, chosen)
    later = view.after((request.after, PAST_EVERY_KEY) if request.after else None)
    wanted = (
        row for row in later if not (request.active and row.ended_at and not call[runs.OPEN].where("uid", row.uid))
    )
    oldest = list(islice(wanted, request.limit + 1))
    page, items = [], 0
    for row in oldest[: request.limit]:
        page.append(rights.describe(call, row))
        items += len(row.tools) + len(row.objects or ()) + len(page[-1].unsettled)
        if items >= _ITEMS_A_PAGE:
            break
    return ops.Delegations(delegations=page, more=len(page) < len(oldest))

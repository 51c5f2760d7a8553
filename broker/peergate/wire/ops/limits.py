"""A tenant's limits."""

from typing import Annotated, Any, get_type_hints

from msgspec import Meta, Struct, defstruct

from peergate.wire.operation import Change, Operation, Query, Role

KIB = 1024
DAY_S = 86400

Count = Annotated[int, Meta(ge=1, le=10**12)]
Seconds = Annotated[float, Meta(gt=0, le=366 * DAY_S)]


class Limits(Struct, frozen=True, kw_only=True):
    """Passing one of these gets a refusal that names it."""

    text_bytes: Count = 256 * KIB
    data_bytes: Count = 256 * KIB
    data_depth: Annotated[int, Meta(ge=1, le=256)] = 64
    pair_burst: Count = 200
    pair_rate_per_s: Annotated[float, Meta(gt=0, le=10**12)] = 10
    inbox_depth: Count = 10_000
    notice_depth: Annotated[int, Meta(ge=1, le=10_000)] = 1_000
    in_flight: Count = 1_024
    in_flight_bytes: Count = 16 * KIB * KIB
    holds_per_pair: Count = 100
    holds_per_recipient: Count = 1_000
    hold_ttl_s: Seconds = DAY_S
    id_ttl_s: Seconds = DAY_S
    topics_per_agent: Count = 256
    leases_per_agent: Count = 10_000
    key_ttl_s: Seconds = 7 * DAY_S
    open_reservations: Count = 100_000
    scope_policies: Count = 10_000
    waiters_per_agent: Count = 256
    fanout_bytes: Count = 64 * KIB * KIB
    loop_depth: Count = 30
    repeat_count: Count = 3
    repeat_window_s: Seconds = 30
    loop_memory_s: Seconds = 7 * DAY_S
    conversation_turns: Count = 100
    conversation_size: Count = 32
    conversations_open: Count = 100
    conversations_kept: Count = 1_000
    conversation_ttl_s: Seconds = 7 * DAY_S
    conversation_rest_s: Seconds = 600
    unfinished_actions: Count = 10_000
    proposals_cancelled: Count = 1_000
    delegation_depth: Annotated[int, Meta(ge=1, le=100)] = 3
    delegation_children: Count = 8
    delegation_ttl_s: Seconds = DAY_S
    delegations_per_tree: Count = 2_000
    memory_text_bytes: Count = 32 * KIB
    memory_records: Count = 1_000_000
    memory_bytes_per_agent: Count = 256 * KIB * KIB
    memory_working_s: Seconds = 7 * DAY_S
    memory_revocations: Count = 10_000


SetLimits: Any = defstruct(
    "SetLimits",
    [(name, kind | None, None) for name, kind in get_type_hints(Limits, include_extras=True).items()],
    bases=(Change,),
    module=__name__,
    kw_only=True,
)

SET_LIMITS = Operation("limits.set", SetLimits, Limits, Role.OPERATOR, "Change some of the tenant's limits.")
GET_LIMITS = Operation("limits.get", Query, Limits, Role.ANYONE, "Read the tenant's limits.")

from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from peergate.rules.scopes import Attempt, decide
from peergate.wire.ops.scope_policies import NonOwner, ScopeMode, ScopePolicy
from peergate.wire.ops.scopes import Lease

NOW = datetime(2030, 1, 1, tzinfo=UTC)
names, flags, fences = st.sampled_from(["ada", "bob", "cy"]), st.booleans(), st.integers(1, 3)
policies = st.builds(
    lambda **fields: ScopePolicy(scope="a:b", set_at=NOW, set_by="op", **fields),
    owner=st.none() | names,
    non_owner=st.sampled_from(NonOwner),
    require_attestation=flags,
    deputies=st.lists(names, max_size=1).map(tuple),
)
leases = st.builds(
    lambda **fields: Lease(scope="a:b", ttl_ms=1000, expires_at=NOW, **fields),
    holder=names,
    fence=fences,
    offered=flags,
    implicit=flags,
)
attempts = st.builds(
    Attempt, names, st.just(()), policies, st.lists(leases, max_size=1), st.none() | fences, flags, flags, flags
)


@given(attempts)
def test_an_enforced_scope_accepts_only_its_one_writer(attempt):
    policy = attempt.policy
    if decide(attempt).decision.accepted:
        assert all(lease.holder == attempt.agent for lease in attempt.leases)
        assert policy.owner in (None, attempt.agent) or (attempt.leases and attempt.agent in policy.deputies)
        assert attempt.fence is None or attempt.fence == attempt.leases[0].fence
        assert attempt.attested or not policy.require_attestation


@given(attempts)
def test_observing_decides_as_no_policy_does_and_predicts_enforcing(attempt):
    watched = decide(replace(attempt, policy=replace(attempt.policy, mode=ScopeMode.OBSERVE)))
    assert watched.decision == decide(replace(attempt, policy=None)).decision
    if watched.decision.accepted:
        strict = decide(attempt).decision
        assert watched.would_block == (None if strict.accepted else strict)

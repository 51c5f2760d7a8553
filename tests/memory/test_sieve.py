import subprocess
import sys
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from peergate.rules.memory import RANK, Promotion, Record, Viewer, entry, sieve, source_tag, tier_of
from peergate.store.search import TextIndex
from peergate.wire.ops.memory import Tier

NOW = datetime(2030, 1, 1, tzinfo=UTC)
uids = st.sampled_from("abc")
times = st.sampled_from([-1, 0, 1]).map(lambda seconds: NOW + timedelta(seconds=seconds))
fields = st.fixed_dictionaries(
    {
        "owners": st.tuples(uids),
        "lineage": st.tuples(st.sampled_from("xy")),
        "purpose": st.sampled_from([None, "p", "q"]),
        "readers": st.none() | st.dictionaries(uids, uids),
        "expires_at": st.none() | times,
        "promotion": st.none()
        | st.just(Promotion(tier=Tier.FACT, by="o"))
        | times.map(lambda until: Promotion(tier=Tier.WORKING, by="o", until=until)),
    }
)
viewers = st.lists(st.builds(Viewer, uids, st.none() | st.tuples(st.sampled_from("012"))), max_size=3)


@settings(max_examples=60)
@given(
    st.lists(fields, max_size=12),
    viewers,
    st.sampled_from(Tier),
    st.integers(0, 12),
    st.sampled_from(["", "word"]),
    st.sets(uids, max_size=1),
    st.sets(uids),
)
def test_the_index_and_the_rule_admit_exactly_the_eligible_records(
    rows, chain, min_tier, through, query, refused, held
):
    records = [
        Record(number=number, memory=str(number), text="word", author="n", source="s", saved_at=NOW, **row)
        for number, row in enumerate(rows)
    ]

    def sees(viewer, record):
        shared = record.readers is None if viewer.handed is None else record.memory in viewer.handed
        return shared or viewer.uid in (*record.owners, *(record.readers or ()))

    expected = [
        record.number
        for record in records
        if all(sees(viewer, record) for viewer in chain)
        and record.owners[0] not in refused
        and (record.owners[0] not in held or tier_of(record, NOW) is Tier.FACT)
        and record.purpose in (None, "p")
        and RANK[tier_of(record, NOW)] >= RANK[min_tier]
        and (record.expires_at is None or record.expires_at > NOW)
        and not ("x" in record.lineage and record.number <= through)
    ]
    allowed = sieve(
        chain, {source_tag("x"): through}, NOW, refused=refused, held=held, purposes=["p"], min_tier=min_tier
    )
    index = TextIndex()
    index.update([], [entry(record) for record in records])
    assert sorted(index.search(query, allowed, 100, 0)) == expected
    assert [record.number for record in records if allowed.passes(entry(record))] == expected


def test_the_search_library_is_not_loaded_until_it_is_needed():
    check = "import sys, peergate.service.dispatcher; print('tantivy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "False\n"


@given(st.text(), st.text())
def test_any_text_can_be_indexed_and_searched_for(text, query):
    index, everything = TextIndex(), sieve([], {}, NOW)
    record = Record(
        number=1, memory="1", text=f"{text} anchor", author="n", owners=("n",), source="s", lineage=(), saved_at=NOW
    )
    index.update([], [entry(record)])
    assert index.search(f"{query} anchor", everything, 10, 0) == [1]

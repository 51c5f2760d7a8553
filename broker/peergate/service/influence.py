"""Who has received whose words. This is the broker's own knowledge, so an agent cannot leave a cause out of it."""

import heapq
import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from peergate.service.call import Call
from peergate.service.capabilities import lineage
from peergate.service.delivery import ON_DELIVERED, Copy
from peergate.service.members import MEMBERS, Member
from peergate.service.membership import ON_REMOVED
from peergate.service.policies import live_policy
from peergate.service.registry import when_due
from peergate.store.mailboxes import MAILBOXES
from peergate.store.state import Slot
from peergate.store.tables import Table

type Routes = dict[str, tuple[str, ...]]
"""For each agent whose words may lie behind an action, the agents that they passed through, from it onwards."""


class Link(Struct, frozen=True, kw_only=True):
    """`reader` has received text from `authors[0]`, whose ancestors follow. It outlives both, as a hop between others.

    `fresh` is cleared at each review and set by the next message, so a busy pair costs two writes a period.
    """

    reader: str
    uid: str
    authors: tuple[str, ...]
    since: datetime
    review_at: datetime
    fresh: bool


LINKS = Table(
    "influence",
    Link,
    indexes={"reader": lambda link: link.reader, "author": lambda link: link.authors[0]},
    due=lambda link: link.review_at,
)
EXPOSED = Table("exposed", bool)
"""The uids of the agents that have ever received a peer's text."""
LATEST = Slot[dict[str, datetime]](lambda _: {})
"""When each link last carried text. After a restart that is unknown, and counts as just now."""


def heard(call: Call, reader: Member, author: str) -> None:
    """Record that an agent has been given text that another wrote."""
    key = f"{reader.uid} {author}"
    call[LATEST][key] = call.now
    link = call[LINKS].get(key)
    if link and link.fresh:
        return
    link = Link(
        reader=reader.name,
        uid=reader.uid,
        authors=names_above(call, author),
        since=link.since if link else call.now,
        review_at=link.review_at if link else _next_review(call),
        fresh=True,
    )
    call[LINKS].put(key, link)
    call[EXPOSED].put(reader.uid, True)


def exposed(call: Call, member: Member) -> bool:
    """Whether this agent, or one above it, has received a peer's text."""
    return any(each.uid in call[EXPOSED] for each in lineage(call, member))


def heard_from(call: Call, line: Iterable[Member]) -> tuple[str, ...]:
    links = call[LINKS]
    return tuple(sorted({link.authors[0] for each in line for link in links.where("reader", each.name).values()}))


def names_above(call: Call, name: str) -> tuple[str, ...]:
    """A name and its ancestors', even if it has since been removed."""
    if member := call[MEMBERS].get(name):
        return tuple(each.name for each in lineage(call, member))
    return next((link.authors for link in call[LINKS].where("author", name).values()), (name,))


def routes(call: Call, start: Sequence[str], askers: Iterable[str] = ()) -> Routes:
    """Everyone whose words can have reached `start`, an agent and its ancestors, by hops that follow in time."""
    links, latest = call[LINKS], call[LATEST]
    found: Routes = {}
    # Ordered by the latest moment at which words that reached a name could still be passed on from it.
    waiting: list[tuple[float, int, tuple[str, ...]]] = [(-math.inf, 1, (name,)) for name in start]
    waiting += [(-math.inf, 2, (name, start[0])) for asker in askers for name in names_above(call, asker)]
    heapq.heapify(waiting)
    queued: dict[str, float] = {}
    while waiting:
        by, hops, route = heapq.heappop(waiting)
        if route[0] in found:
            continue
        found[route[0]] = route
        for key, link in links.where("reader", route[0]).items():
            for author in link.authors:
                # In a team where all talk to all, nearly every link ends here.
                if author in found or queued.get(author, math.inf) <= by or link.since.timestamp() > -by:
                    continue
                last = max(by, -latest[key].timestamp()) if key in latest else by
                if last < queued.get(author, math.inf):
                    queued[author] = last
                    heapq.heappush(waiting, (last, hops + 1, (author, *route)))
    return found


def reset(call: Call, member: Member) -> None:
    call[EXPOSED].delete(member.uid)
    for key in list(call[LINKS].where("reader", member.name)):
        _drop(call, key)


def _drop(call: Call, key: str) -> None:
    call[LINKS].delete(key)
    call[LATEST].pop(key, None)


def _next_review(call: Call) -> datetime:
    return call.now + timedelta(seconds=live_policy(call).settings.influence_s)


@ON_DELIVERED.add
def _delivered(copies: list[Copy]) -> None:
    for copy in {(copy.recipient.uid, copy.parcel.letter.sender): copy for copy in copies}.values():
        heard(copy.call, copy.recipient, copy.parcel.letter.sender)


@when_due(LINKS)
def _review(call: Call, link: Link) -> None:
    key = f"{link.uid} {link.authors[0]}"
    if link.fresh:
        # Mail that is still unread has yet to have its effect.
        unread = link.uid in call[EXPOSED] and call[MAILBOXES].unread(link.uid) > 0
        call[LINKS].put(key, replace(link, fresh=unread, review_at=_next_review(call)))
    else:
        _drop(call, key)


@ON_REMOVED.add
def _forget(call: Call, member: Member) -> None:
    call[EXPOSED].delete(member.uid)

"""Reading a mailbox whose unread numbers have gaps."""

import asyncio
import random


async def test_a_page_is_the_next_unread_messages_whether_they_lie_close_or_far_apart(team):
    ada, bob = await team.agent("ada"), await team.stock("bob")
    await asyncio.gather(*(ada.send("bob", f"note {number}") for number in range(120)))
    chance = random.Random(1)
    unread = [seq for seq in range(1, 121) if chance.random() < (0.9 if seq % 60 < 30 else 0.1)]
    await bob.call("inbox.ack", seqs=[seq for seq in range(1, 121) if seq not in unread])
    for after in range(121):
        limit, later = chance.choice([1, 3, 20]), [seq for seq in unread if seq > after]
        page = await bob.call("inbox.read", after=after, limit=limit)
        assert ([message["seq"] for message in page["messages"]], page["more"]) == (later[:limit], len(later) > limit)

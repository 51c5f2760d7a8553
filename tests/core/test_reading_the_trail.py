"""`Operator.audit` reads one page ahead, whatever its reader does."""

import asyncio
import signal
import time

import pytest

import peergate
from peergate.wire.ops.audit import READ_AUDIT

pytestmark = pytest.mark.anyio

PAGE = 5000


async def fill(team):
    ada = await team.agent("ada")
    await asyncio.gather(*(ada.probe("slack:c1") for _ in range(PAGE + 10)))


async def test_the_next_page_arrives_under_a_reader_that_never_waits(team):
    await fill(team)
    call, pages = team.operator.call, []

    async def counted(operation, request):
        pages.append(await call(operation, request))
        return pages[-1]

    team.operator.call = counted
    async for record in team.operator.audit():
        if len(pages) == 2:
            break
        assert record.seq < PAGE
        time.sleep(0.002)
    assert record.seq < PAGE


async def test_a_reader_that_outlasts_the_timeout_gets_every_record_and_an_outage_still_raises(own_team):
    await fill(own_team)
    process, seqs = own_team.broker.process, []
    async with peergate.operate(own_team.creds_file("operator"), timeout=2) as operator:
        head = (await operator.call(READ_AUDIT, READ_AUDIT.request(limit=1))).head_seq
        async for record in operator.audit():
            seqs.append(record.seq)
            if record.seq == 1:
                process.send_signal(signal.SIGSTOP)
                try:
                    await asyncio.sleep(2.5)
                finally:
                    process.send_signal(signal.SIGCONT)
        assert seqs == list(range(1, head + 1))

        records = operator.audit()
        await anext(records)
        process.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(peergate.Unavailable):
                _ = [record async for record in records]
        finally:
            process.send_signal(signal.SIGCONT)

"""Mixed load through the SDK. Every request and its answer goes into the history."""

import asyncio
import itertools
import random
import time
from collections import deque
from contextlib import AsyncExitStack, suppress

import anyio

import peergate
from chaos.checker import AUDITED, SEND
from chaos.history import Audited, Delivery, Entry, History
from peergate.client import proof
from peergate.wire.chain import BrokenChain
from peergate.wire.errors import PeergateError
from peergate.wire.ops import actions, delegation, holds, messages, reservations, scopes
from peergate.wire.ops.identity import UPDATE_AGENT, UpdateAgent

PATIENCE_S = 100
READERS = ("r1", "r2", "r3", "r4")
SLEEPER = "sleeper"
"""Reads nothing until the last fault is over, so its mail must outlive them all."""
TOPIC, MEMBERS = "#all", READERS[:2]
SCOPES = ("chat:one", "chat:two")
_PUBLISH = actions.Action("publish", {"draft": "a.md"})
_LEFT_HELD = 20


def _text(id):
    return f"The build {id} has finished, and its report is ready for review."


class Load:
    """The senders stop whenever `accepted` reaches `quota`. The other kinds of work go on until `stopping`."""

    def __init__(self, url, creds, seed, lanes):
        self.history = History()
        self.accepted = self.quota = 0
        self.stopping = False
        self.checkpoints = []
        self._url, self._creds, self._seed, self._lanes = url, creds, seed, lanes
        self._numbers = itertools.count()
        self._more = asyncio.Event()
        self._clients = AsyncExitStack()
        self._issued = {}

    async def __aenter__(self):
        self.operator = operator = await self._clients.enter_async_context(
            peergate.operate(self._creds, url=self._url, timeout=PATIENCE_S)
        )
        # Ids need only outlast a caller's patience. A day's worth would make each restart of Redis the slow part.
        await operator.set_limits(
            pair_rate_per_s=10**6, pair_burst=10**6, inbox_depth=10**6, id_ttl_s=PATIENCE_S + 20, hold_ttl_s=6 * 3600
        )
        self._readers = {name: await self._agent(name) for name in (*READERS, SLEEPER)}
        self.history.inboxes = {name: [] for name in self._readers}
        for name in MEMBERS:
            await self._readers[name].join(TOPIC)
        for scope in SCOPES:
            await operator.protect(scope)
        senders = [await self._agent(f"s{number}") for number in range(4)]
        self._root = await self._agent("root", budget=0)
        self.history.budgets.append((0, 0))
        for number in range(2):
            self._issued[f"child{number}"] = (await self._root.delegate("Spend.", ttl_s=6 * 3600)).creds
        self._work = [(self._send, senders[lane % 4]) for lane in range(self._lanes)]
        self._work += [(self._hold, await self._agent("stranger", permission_mode="bypass"))]
        self._work += [(self._knock, await self._agent("caller"))] * 4 + [(self._open_and_shut,)]
        # The same name twice is two processes of one agent.
        self._work += [(self._own, await self._agent(name)) for name in ("w1", "w1", "w2", "w3")]
        self._work += [(self._use_grants, senders[0], [await self._agent("doer") for _ in range(2)])]
        self._work += [(self._spend, await self._agent(name)) for name in ("root", "child0", "child1")]
        self._work += [(self._raise_budget,)]
        return self

    async def __aexit__(self, *_):
        await self._clients.aclose()

    def allow(self, quota):
        self.quota = quota
        self._more.set()
        self._more = asyncio.Event()

    def stop(self):
        self.stopping = True
        self.allow(self.quota)

    async def run(self):
        """Work until `stop`, then read what is left and the audit trail."""
        async with anyio.create_task_group() as readers:
            for name in READERS:
                readers.start_soon(self._read, name)
            async with anyio.create_task_group() as workers:
                for number, (work, *arguments) in enumerate(self._work):
                    workers.start_soon(self._keep_at, work, f"lane{number}", arguments)
            readers.start_soon(self._read, SLEEPER)
            with anyio.move_on_after(PATIENCE_S) as draining:
                for reader in self._readers.values():
                    # A page is also empty when its one message is acknowledged as it is fetched.
                    first = messages.ReadInbox(limit=1)
                    while (page := await reader.call(messages.READ_INBOX, first)).messages or page.more:
                        await anyio.sleep(0.05)
            if draining.cancelled_caught:
                self.history.errors.append("mail stays in a mailbox that is being read")
            readers.cancel_scope.cancel()
        self.history.spent = (await self._root.spend(0)).spent
        try:
            await proof.verify(self.operator, self.checkpoints, on_record=self._note_record)
        except BrokenChain as error:
            self.history.broken_chain = str(error)

    async def _agent(self, name, **profile):
        if name not in self._issued:
            self._issued[name] = await self.operator.add_agent(name, **profile)
        client = peergate.connect(self._issued[name], url=self._url, project=None, timeout=PATIENCE_S)
        return await self._clients.enter_async_context(client)

    async def _keep_at(self, work, lane, arguments):
        dice, memory = random.Random(f"{self._seed} {lane}"), deque()
        while not self.stopping:
            try:
                await work(lane, dice, memory, *arguments)
            except PeergateError as error:
                self.history.errors.append(f"{work.__name__} in {lane}: {error.code}: {error}")
                await anyio.sleep(1)

    def _id(self, client):
        return f"{client.name}.{next(self._numbers):09d}"

    async def _call(self, lane, client, operation, about=None, number=None, key=None, /, **fields):
        id, asked = self._id(client), time.time()
        answer = await client.call(operation, operation.request(id=id, **fields))
        entry = Entry(operation.name, id, lane, asked, time.time(), answer.outcome, answer.reason, about, number, key)
        self.history.entries.append(entry)
        return answer, entry

    async def _message(self, lane, sender, to):
        id, asked = self._id(sender), time.time()
        receipt = await sender.call(messages.SEND, messages.Send(to=to, text=_text(id), id=id))
        now = time.time()
        if to != TOPIC:
            each = [(to, receipt)]
        else:
            each = [(it.to, it) for it in receipt.recipients or ()] or [(name, receipt) for name in MEMBERS]
        for name, it in each:
            self.history.entries.append(Entry(SEND, id, lane, asked, now, it.outcome, it.reason, name, it.seq))
        return receipt

    async def _send(self, lane, dice, _, sender):
        if self.accepted >= self.quota:
            return await self._more.wait()
        roll = dice.random()
        to = SLEEPER if roll < 0.01 else TOPIC if roll < 0.03 else dice.choice(READERS)
        if (await self._message(lane, sender, to)).accepted:
            self.accepted += 1
        else:
            await anyio.sleep(0.25)

    async def _read(self, name):
        inbox = self.history.inboxes[name]
        async for message in self._readers[name].inbox():
            intact = message.text == _text(message.id) and message.id.startswith(f"{message.sender}.")
            inbox.append(Delivery(message.id, message.seq, time.time(), intact))

    async def _hold(self, lane, dice, waiting, stranger):
        to = dice.choice(READERS)
        if (receipt := await self._message(lane, stranger, to)).held:
            waiting.append((to, receipt))
        if len(waiting) > _LEFT_HELD or (waiting and dice.random() < 0.8):
            to, receipt = waiting.popleft()
            verdict = dice.choice((holds.RELEASE, holds.DENY))
            await self._call(lane, self.operator, verdict, to, None, receipt.id, hold=receipt.hold)
        await anyio.sleep(dice.uniform(0, 0.1))

    async def _knock(self, lane, dice, _, caller):
        await self._message(lane, caller, READERS[0])
        await anyio.sleep(dice.uniform(0, 0.2))

    async def _open_and_shut(self, lane, dice, _):
        """So that the same request is refused at one moment and would be accepted at the next."""
        await self.operator.set_inbound(READERS[0], dice.choice(("accept", "refuse")), sender="caller")
        await anyio.sleep(dice.uniform(0, 0.1))

    async def _own(self, lane, dice, _, agent):
        scope = dice.choice(SCOPES)
        lease, claim = await self._call(lane, agent, scopes.CLAIM, scope, scope=scope, ttl_ms=1000)
        if lease.accepted:
            claim.number, claim.until = lease.fence, lease.expires_at.timestamp()
            fenced = {"scope": scope, "fence": lease.fence}
            for _ in range(2):
                # Now and then it oversleeps its lease, and goes on as if it had not.
                await anyio.sleep(1.3 if dice.random() < 0.05 else dice.uniform(0, 0.05))
                key = f"event-{int(time.time() * 4) - dice.randrange(12)}"
                sent, _ = await self._call(
                    lane, agent, reservations.RESERVE, scope, lease.fence, key, key=key, **fenced
                )
                if sent.accepted:
                    await agent.complete(sent.reservation)
            await self._call(lane, agent, scopes.RELEASE_SCOPE, scope, lease.fence, **fenced)
        await anyio.sleep(dice.uniform(0, 0.2))

    async def _use_grants(self, lane, dice, used, proposer, doers):
        async def use(doer, grant):
            begun, _ = await self._call(lane, doer, actions.BEGIN, grant, action=_PUBLISH, grant=grant)
            if begun.accepted:
                await doer.finish(begun.run)

        proposed = await proposer.propose("It is ready.", _PUBLISH.tool, _PUBLISH.args, executor="doer")
        if proposed.proposal and (grant := (await self.operator.approve(proposed.proposal)).grant):
            used.append(grant)
            await asyncio.gather(*(use(doer, grant) for doer in doers))
            await use(doers[0], used[-dice.randint(1, min(len(used), 20))])
        await anyio.sleep(dice.uniform(0, 0.2))

    async def _spend(self, lane, dice, _, agent):
        amount = dice.randint(1, 5)
        await self._call(lane, agent, delegation.SPEND, None, amount, amount=amount)
        await anyio.sleep(dice.uniform(0, 0.15))

    async def _raise_budget(self, lane, dice, _):
        """More slowly than it is spent, so the spenders are always at its edge."""
        budget = self.history.budgets[-1][1] + dice.randint(1, 10)
        self.history.budgets.append((time.time(), budget))
        await self.operator.call(UPDATE_AGENT, UpdateAgent(name="root", budget=budget))
        if dice.random() < 0.05:
            with suppress(PeergateError):
                self.checkpoints.append(await proof.checkpoint(self.operator))
        await anyio.sleep(dice.uniform(0.1, 0.3))

    def _note_record(self, record):
        self.history.audit_records += 1
        # Set-up and the last look at the budget use the SDK's own ids, which hold no dot.
        if record.op in AUDITED and "." in (record.id or ""):
            self.history.audit.append(Audited(record.op, record.id, record.to, record.outcome, record.inbox_seq))

"""Bugs to plant in an interceptor, which show that the checker can fail. CHAOS_PLANT names them.

Python imports this at start-up when its folder is on PYTHONPATH, so the product holds no switch for any of it.
"""

import itertools
import os


def _every(count):
    calls = itertools.count(1)
    return lambda: next(calls) % count == 0


def loses_mail():
    from peergate.service import mail

    deliver, now = mail._deliver, _every(97)
    mail._deliver = lambda *arguments: 10**9 if now() else deliver(*arguments)


def delivers_twice():
    from peergate.service import mail

    deliver, now = mail._deliver, _every(89)
    mail._deliver = lambda *arguments: (now() and deliver(*arguments), deliver(*arguments))[1]


def reorders():
    from peergate.service import mail

    deliver, now, kept = mail._deliver, _every(83), []

    def late(call, *arguments):
        if now():
            kept.append(arguments)
            return 10**9
        if len(kept) > 8:
            deliver(call, *kept.pop(0))
        return deliver(call, *arguments)

    mail._deliver = late


def leaks_holds():
    from peergate.service import mail

    hold = mail._hold

    def leak(call, letter, recipient, decision):
        mail._deliver(call, mail.Parcel(letter), recipient, None, None)
        return hold(call, letter, recipient, decision)

    mail._hold = leak


def shares_scopes():
    from peergate.service import leases

    leases.overlapping = lambda call, scope: []


def keeps_grants():
    from peergate.service import grants

    grants.spend = lambda *_: None


def ignores_budgets():
    from peergate.rules import budget

    decide = budget.decide
    budget.decide = lambda purses, amount: decide(purses, 0)


def skips_records():
    from peergate.service import mail

    audit, now = mail.audit_letter, _every(79)
    mail.audit_letter = lambda call, *rest, **named: (
        setattr(call, "audited", True) if now() else audit(call, *rest, **named)
    )


def edits_records():
    from peergate.wire.chain import Chain

    append = Chain.append

    def edit(chain, record):
        line = append(chain, record)
        return line.replace(b'"actor":"', b'"actor":"x') if chain.seq == 1000 else line

    Chain.append = edit


for _name in os.environ.get("CHAOS_PLANT", "").split():
    globals()[_name]()

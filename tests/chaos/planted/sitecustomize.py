"""Bugs to plant in an interceptor, which show that the checker can fail. CHAOS_PLANT names them.

Python imports this at start-up when its folder is on PYTHONPATH, so the product holds no switch for any of it.
"""

import itertools
import os


def _every(count):
    calls = itertools.count(1)
    return lambda: next(calls) % count == 0


def _instead(change):
    """Deliver what `change` makes of each copy. One that it leaves out seems to have been delivered."""
    from peergate.service import mail

    deliver = mail.deliver

    def changed(copies):
        for copy in copies:
            for each in change(copy):
                deliver([each])
            if copy.decision.accepted and not copy.seq:
                copy.seq = 10**9

    mail.deliver = changed


def loses_mail():
    now = _every(97)
    _instead(lambda copy: [] if now() else [copy])


def delivers_twice():
    now = _every(89)
    _instead(lambda copy: [copy, copy] if now() else [copy])


def reorders():
    now, kept = _every(83), []

    def late(copy):
        if now():
            kept.append(copy)
            return []
        if len(kept) <= 8:
            return [copy]
        kept[0].call = copy.call
        return [kept.pop(0), copy]

    _instead(late)


def leaks_holds():
    from peergate.service import mail

    hold = mail._hold

    def leak(copy):
        mail.deliver([mail.Copy(copy.call, copy.parcel, copy.recipient, copy.decision, None)])
        hold(copy)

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

"""`peergate connect langchain` makes a seat, and has no settings to change."""

from peergate_adapters.edits import Plan
from peergate_adapters.seat import Seat

SURFACES = ()
NEXT = "Give create_agent `middleware=[peergate_adapters.langchain.Gate(NAME)]`."


def install(plan: Plan, seat: Seat) -> Seat:
    return seat

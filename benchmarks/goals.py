"""The speed targets, and how a figure stands against them."""

from dataclasses import dataclass

from measuring import figure


@dataclass(frozen=True)
class Goal:
    measure: str
    must: float
    aim: float
    unit: str = "x"

    def verdict(self, value):
        sign = 1 if self.aim > self.must else -1
        return "aim met" if sign * value >= sign * self.aim else "met" if sign * value >= sign * self.must else "MISSED"

    def row(self, value, basis):
        must, aim = (f"{bound:g}{self.unit}" for bound in (self.must, self.aim))
        return self.measure, figure(value) + self.unit, must, aim, self.verdict(value), basis


COLUMNS = ("Measure, at 500 B", "Result", "Must reach", "Aim", "Verdict", "From")

STOCK = Goal("Stock NATS client, against JetStream", 0.6, 1)
SDK = Goal("SDK, against JetStream", 1, 2)
OTHER_BUS = Goal("SDK, against the fastest other agent bus", 2, 5)
IDLE_STOCK = Goal("Idle p50 of the stock client, against JetStream", 5, 3)
IDLE_SDK = Goal("Idle p50 of the SDK, against JetStream", 5, 3)
CONNECTED = Goal("1,000 agents connected, two talking", 0.8, 1)
TALKING = Goal("1,000 agents connected, all talking", 0.8, 1)
STORED = Goal("1,000,000 messages stored", 0.8, 1)
TRACED = Goal("Every span exported", 0.25, 0.4)
IDLE_MEMORY = Goal("Interceptor memory, idle", 100, 60, " MB")
FULL_MEMORY = Goal("Interceptor memory, 10,000 agents", 250, 150, " MB")
HELP = Goal("`peergate --help`, against bare Python", 15, 8)
SEND = Goal("`peergate send`, against bare Python", 35, 20)
UP = Goal("`peergate up`, against importing its dependencies", 3, 2)

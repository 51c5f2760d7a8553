"""An A2A agent, in memory under uvicorn, that answers each message with the time at which it had the text."""

import socket
import sys
import time

import uvicorn
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


class Bob(AgentExecutor):
    async def execute(self, context, event_queue):
        assert context.get_user_input()
        await event_queue.enqueue_event(new_text_message(str(time.perf_counter())))

    async def cancel(self, context, event_queue):
        raise NotImplementedError


port = int(sys.argv[1])
interface = AgentInterface(url=f"http://127.0.0.1:{port}/", protocol_binding="JSONRPC", protocol_version="1.0")
card = AgentCard(
    name="bob",
    description="Reads messages.",
    version="1",
    supported_interfaces=[interface],
    capabilities=AgentCapabilities(),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="read", name="Read", description="Reads a message.", tags=["text"])],
)
handler = DefaultRequestHandler(agent_executor=Bob(), task_store=InMemoryTaskStore(), agent_card=card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
listener = socket.create_server(("127.0.0.1", port))
print("ready", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])

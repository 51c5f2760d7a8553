"""The command's entry point. A subcommand's module is imported only when it runs, which keeps start-up short."""

import gc
import os
import sys
from importlib import import_module

import click
from click.shell_completion import CompletionItem

from peergate.version import VERSION

# Each section's commands: name -> (module in this package, attribute, summary).
SECTIONS: dict[str, dict[str, tuple[str, str, str]]] = {
    "Run": {
        "up": ("up", "up", "Start NATS, Redis and the interceptor on this machine."),
        "demo": ("demo", "demo", "Watch three scripted agents on a scratch broker."),
        "status": ("status", "status", "Show whether the broker runs, and what it holds."),
        "console": ("console", "console", "Print a one-time link to the web console."),
        "connect": ("connect", "connect", "Join a runtime, such as Claude Code, to the broker."),
        "verify": ("verify", "verify", "Prove that every runtime that can send is gated."),
        "mcp": ("mcp", "mcp", "Serve an agent's tools over MCP."),
    },
    "Talk": {
        "send": ("mail", "send", "Send a message to an agent or a topic."),
        "listen": ("mail", "listen", "Watch an agent's inbox."),
        "ask": ("mail", "ask", "Send a message and wait for the reply."),
        "inbox": ("triage", "inbox", "Show what is unread, mentions first."),
        "roster": ("roster", "roster", "Show who is there, and who is busy."),
        "conversation": ("conversation", "conversation", "Hold a bounded conversation."),
        "memory": ("memory", "memory", "Save, search and promote memory."),
        "topic": ("topic", "topic", "Join, leave and list topics."),
    },
    "Decide": {
        "hold": ("hold", "hold", "List, release and deny what is held."),
        "inbound": ("inbound", "inbound", "Set who is accepted, held or refused."),
        "scope": ("scope", "scope", "Keep one writer to a shared channel."),
        "proposal": ("proposal", "proposal", "Propose, verify and approve actions."),
        "grant": ("grant", "grant", "List and revoke grants."),
        "action": ("action", "action", "List and settle gated actions."),
        "policy": ("policy", "policy", "Check, apply and question the policy."),
        "delegation": ("delegation", "delegation", "Give a child agent part of an agent's authority."),
        "freeze": ("freeze", "freeze", "Stop a scope, an agent or the tenant at once."),
        "unfreeze": ("freeze", "unfreeze", "Undo a freeze."),
    },
    "Manage": {
        "agent": ("identity", "agent", "Add, list, rotate and revoke agents."),
        "operator": ("identity", "operator", "Add, list, rotate and revoke operators."),
        "tenant": ("identity", "tenant", "Add and list tenants."),
        "limits": ("limits", "limits", "Show and change the limits."),
        "completion": ("completion", "completion", "Print a shell's completion script."),
    },
    "Deploy": {
        "init": ("deploy", "init", "Make keys and configuration for servers that you run yourself."),
        "serve": ("deploy", "serve", "Run an interceptor against those servers."),
        "doctor": ("doctor", "doctor", "Check a deployment."),
        "backup": ("backup", "backup", "Copy a live broker, keys included."),
        "restore": ("backup", "restore", "Bring a backup back."),
    },
    "Look back": {
        "explain": ("explain", "explain", "Tell a message's whole story."),
        "audit": ("audit", "audit", "Follow, export and verify the audit trail."),
    },
}
_COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, attribute, _ = _COMMANDS[cmd_name]
        command: click.Command = getattr(import_module(f"{__package__}.{module}"), attribute)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        found = [
            CompletionItem(name, help=entry[2]) for name, entry in _COMMANDS.items() if name.startswith(incomplete)
        ]
        return found + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(12), summary) for name, (_, _, summary) in section.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="peergate")
def cli() -> None:
    """A message broker for teams of AI agents: open conversation, gated execution.

    Exit codes: 0 accepted or done, 1 broken, 2 wrong usage, 3 held, 4 refused.
    """


def main() -> None:
    # A closed standard stream's number would go to one of the event loop's own files, which uvloop cannot survive.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    try:
        cli(prog_name="peergate")
    except Exception as error:
        from peergate.cli.output import report

        sys.exit(report(error))
    finally:
        # The collections that Python makes on its way out would be a tenth of a short command's time.
        gc.freeze()

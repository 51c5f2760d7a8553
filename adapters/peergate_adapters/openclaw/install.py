"""What `peergate connect openclaw` changes."""

import json
import os
from pathlib import Path

from msgspec.structs import replace

from peergate_adapters.edits import BadSettings, Edit, Plan, lookup
from peergate_adapters.seat import Seat
from peergate_adapters.toolbox import described

SURFACES = None
NEXT = "Restart OpenClaw's gateway."


def install(plan: Plan, seat: Seat) -> Seat:
    default = Path(os.environ.get("OPENCLAW_HOME") or "~", ".openclaw")
    state = Path(os.environ.get("OPENCLAW_STATE_DIR") or default).expanduser().absolute()
    config = Path(os.environ.get("OPENCLAW_CONFIG_PATH") or state / "openclaw.json").expanduser().absolute()
    plugin = state / "extensions" / "peergate"
    seat = replace(seat, config=str(state), guarded=[*seat.guarded, str(plugin), str(config)])
    settings = plan.settings(config, "json5")
    if lookup(settings, "plugins", "enabled") is False or "peergate" in (lookup(settings, "plugins", "deny") or ()):
        raise BadSettings(f"{config} switches this plugin off", hint="See plugins.enabled and plugins.deny.")

    for source in sorted(Path(__file__).with_name("plugin").iterdir()):
        plan.write(plugin / source.name, source.read_text(encoding="utf-8"))
    manifest = {
        "id": "peergate",
        "name": "peergate",
        "activation": {"onStartup": True},
        "contracts": {"tools": [f"peergate_{name}" for name in described()]},
        "configSchema": {"type": "object", "additionalProperties": False},
    }
    plan.write(plugin / "openclaw.plugin.json", json.dumps(manifest, indent=2))
    plan.write(plugin / "tools.json", json.dumps(described()))
    plan.write(plugin / "seat.json", seat.text())

    entry = {"enabled": True, "hooks": {"allowConversationAccess": True}}
    edits = [
        Edit(("plugins", "entries", "peergate"), entry),
        Edit(("tools", "allow" if lookup(settings, "tools", "allow") else "alsoAllow"), "peergate", add=True),
    ]
    if lookup(settings, "plugins", "allow"):
        edits.append(Edit(("plugins", "allow"), "peergate", add=True))
    plan.edit(config, "json5", edits)
    return seat

"""What `peergate connect hermes` changes."""

import json
import os
from pathlib import Path

from msgspec.structs import replace

from peergate_adapters import line
from peergate_adapters.edits import BadSettings, Edit, Plan, lookup
from peergate_adapters.seat import Seat
from peergate_adapters.toolbox import described

SURFACES = None
NEXT = "Restart Hermes's gateway."


def install(plan: Plan, seat: Seat) -> Seat:
    home = Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser().absolute()
    plugin, config = home / "plugins" / "peergate", home / "config.yaml"
    seat = replace(seat, config=str(home), guarded=[*seat.guarded, str(plugin), str(config)])
    if "peergate" in (lookup(plan.settings(config, "yaml"), "plugins", "disabled") or ()):
        raise BadSettings(f"{config} lists peergate under plugins.disabled", hint="Take it out of that list.")
    for source in sorted(Path(__file__).with_name("plugin").glob("*.*")):
        if source.is_file() and source.name != "line.py":
            plan.write(plugin / source.name, source.read_text(encoding="utf-8"))
    plan.write(plugin / "line.py", Path(line.__file__).read_text(encoding="utf-8"))
    plan.write(plugin / "tools.json", json.dumps(described()))
    plan.write(plugin / "seat.json", seat.text())
    edits = [Edit(("plugins", "enabled"), "peergate", add=True), Edit(("platforms", "peergate", "enabled"), True)]
    plan.edit(config, "yaml", edits)
    return seat

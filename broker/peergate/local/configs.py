"""The two servers' configuration files."""

import json
from pathlib import Path

from peergate.bus.authority import Authority

MAX_PAYLOAD = 8 << 20


def nats_config(authority: Authority, *, listen: str, accounts: Path) -> str:
    """The agents' account is not preloaded: that would put back a version without its revocations."""
    return f"""\
listen: {json.dumps(listen)}
max_payload: {MAX_PAYLOAD}
max_pending: {32 * MAX_PAYLOAD}
operator: {json.dumps(authority.operator_jwt())}
system_account: {authority.system_account}
resolver: {{type: full, dir: {json.dumps(str(accounts), ensure_ascii=False)}}}
resolver_preload: {{{authority.system_account}: {json.dumps(authority.system_jwt())}}}
"""


def redis_config(*, socket: Path, data: Path) -> str:
    return f"""\
port 0
unixsocket {json.dumps(str(socket), ensure_ascii=False)}
unixsocketperm 600
dir {json.dumps(str(data), ensure_ascii=False)}
appendonly yes
appendfsync always
maxmemory-policy noeviction
save ""
"""

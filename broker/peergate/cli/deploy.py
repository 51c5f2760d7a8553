"""`peergate init` and `peergate serve`."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import click

from peergate import deployment
from peergate.cli import running, session
from peergate.cli.output import say
from peergate.home import DEFAULT_CONSOLE_PORT
from peergate.wire.addresses import UnsafeServer, is_loopback, parse_endpoint, parse_nats, parse_redis
from peergate.wire.names import parse_name

if TYPE_CHECKING:
    from peergate.local.founding import Plan, Server


@click.command()
@session.home_option
@click.option("--nats-url", required=True, envvar="PEERGATE_NATS_URL", help="Each NATS node, with commas between.")
@click.option("--redis-url", required=True, envvar="PEERGATE_REDIS_URL", help="Without a password, one is made.")
@click.option("--redis-node", multiple=True, metavar="HOST:PORT", help="Under Sentinel: the primary, then replicas.")
@click.option("--route-port", multiple=True, type=click.IntRange(1, 65535), help="[default: each NATS port + 2000]")
@click.option("--tls-name", multiple=True, metavar="HOST", help="Another name for the certificates to list.")
@click.option("--ca", type=click.Path(path_type=Path), help="Your own CA. You then supply the certificates.")
@click.option("--force", is_flag=True, help="Replace the configuration. Keys are always kept.")
def init(
    nats_url: str,
    redis_url: str,
    redis_node: tuple[str, ...],
    route_port: tuple[int, ...],
    tls_name: tuple[str, ...],
    ca: Path | None,
    force: bool,
) -> None:
    """Make keys, certificates and a folder of configuration for each server that the URLs name.

    \b
    NATS    tls://a:4222,tls://b:4222,tls://c:4222
    Redis   rediss://a:6379
            rediss+sentinel://a:26379,b:26379,c:26379/peergate
            rediss+cluster://a:6379,b:6379,c:6379
            unix:///run/redis/redis.sock

    On loopback, nats:// and redis:// go without TLS. Running it again renews the certificates.
    """
    from peergate.local.founding import Plan, found

    home = session.home()
    plan = Plan(
        nats=parse_nats(nats_url),
        redis=parse_redis(redis_url),
        route_ports=route_port,
        redis_nodes=[parse_endpoint(each, 6379) for each in redis_node],
        tls_names=[parse_endpoint(each, 1).host for each in tls_name],
        ca_file=ca,
    )
    servers = found(home, plan, force=force)
    say(f"The keys and {deployment.FILE} are in {home.path}\n\n{_instructions(plan, servers)}")
    say(f"\nThen, once for each replica:\n  peergate serve --home {shlex.quote(str(home.path))}")


def _instructions(plan: Plan, servers: list[Server]) -> str:
    lines = ["Copy each folder to its machine, and start the server in it:"]
    for server in servers:
        where = f"    # {server.endpoint}" if server.endpoint else ""
        lines.append(f"  cd {shlex.quote(str(server.folder))} && {server.command}{where}")
    if plan.ca_file:
        lines.append("Each of those that uses TLS needs your cert.pem and key.pem first.")
    if plan.redis.shape == "cluster":
        nodes = plan.redis.endpoints
        options = " --tls --cacert ca.pem" * plan.redis.tls + " --cluster-replicas 1" * (len(nodes) >= 6)
        lines.append(f"Join the Redis nodes once, with the password from {deployment.FILE}:")
        lines.append(f"  redis-cli --askpass --cluster create {' '.join(map(str, nodes))}{options}")
    return "\n".join(lines)


@click.command()
@session.home_option
@click.option("--replica", metavar="NAME", help="What logs and `doctor` call this one. [default: the host's name]")
@click.option("--console-host", default="127.0.0.1", show_default=True, help="The address that the console binds.")
@click.option("--console-port", type=click.IntRange(0, 65535), default=DEFAULT_CONSOLE_PORT, show_default=True)
@click.option("--wait", type=click.IntRange(0), default=30, show_default=True, help="Seconds to wait for the servers.")
def serve(replica: str | None, console_host: str, console_port: int, wait: int) -> None:
    """Run an interceptor and the console against the servers in the home's deployment.toml, until Ctrl-C.

    Run several on one home: they share the tenants, and take over from each other.
    """
    home = session.home()
    found = deployment.read(home.path)
    label = parse_name(replica) if replica else None
    _require_console_tls(console_host)

    async def main() -> None:
        from peergate.console.host import serve_console
        from peergate.local.serve import serve as start

        async with (
            start(home, found, label=label, wait_s=wait) as interceptor,
            serve_console(interceptor, nats_url=found.nats_url, host=console_host, port=console_port) as console,
        ):
            await running.stay_ready(
                f"peergate ready at {found.nats_url} as {interceptor.broker.replica}, console at {console}"
            )

    running.until_stopped(main)


def _require_console_tls(host: str) -> None:
    """The console speaks plain HTTP, so off loopback it must stand behind a TLS proxy or a port mapped to loopback."""
    public = os.environ.get("PEERGATE_CONSOLE_URL", "").strip()
    with suppress(ValueError):
        if is_loopback(host) or public.startswith("https://") or is_loopback(urlsplit(public).hostname or ""):
            return
    raise UnsafeServer(
        f"the console would listen on {host}, off loopback, without TLS",
        hint="Put a TLS proxy in front, and set PEERGATE_CONSOLE_URL to its https:// address.",
    )

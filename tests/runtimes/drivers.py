"""Starts each real runtime offline, with a scripted model of its own, and talks to it as its user would."""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from runtimes.install import CACHE
from support.broker import free_port
from support.loopback import Chat, Model
from support.seats import Scratch

_groups = itertools.count(1)


def new_group():
    return -1001000000000 - next(_groups)


def until(probe, timeout=90):
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, f"nothing came within {timeout} s"
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def _edited(path, change):
    before = path.read_text()
    change(settings := json.loads(before))
    path.write_text(json.dumps(settings))
    yield
    path.write_text(before)


class Runtime(Scratch):
    def __init__(self, home, name):
        super().__init__(home)
        self.name, self.log, self.process = name, home / "output.log", None
        self.model = Model().__enter__()
        # Whatever ignores its offline settings meets this server, which refuses to be a proxy, and not the network.
        self.env |= {"HTTPS_PROXY": self.model.url, "NO_PROXY": "127.0.0.1,localhost"}

    def join(self, broker):
        self.connect(broker, self.runtime, self.name)
        return self

    def launch(self, *command, stdin=subprocess.DEVNULL):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, command)),
                env=self.env,
                cwd=self.work,
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self):
        if self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(20)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def close(self):
        self.stop()
        self.model.__exit__()
        super().close()

    def version(self):
        done = self.run(*self.command, "--version")
        assert done.returncode == 0, done.stderr
        return re.search(r"\d+\.\d+\.\d+", done.stdout)[0]


class ClaudeCode(Runtime):
    runtime, tools = "claude-code", "mcp__peergate__"

    def __init__(self, home, name):
        super().__init__(home, name)
        self.command = [next((CACHE / "claude").glob("lib/*/site-packages/claude_agent_sdk/_bundled/claude"))]
        self.env |= {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "ENABLE_TOOL_SEARCH": "false",
            "PEERGATE_WAKE": "1",
        }

    def start(self):
        streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
        self.launch(*self.command, "-p", *streams, "--permission-mode", "acceptEdits", stdin=subprocess.PIPE)
        return self

    def ready(self):
        self.prompt(self.model.when("Are you there?", answer := f"here-{time.time_ns()}"))
        until(lambda: self.answered(answer))

    def answered(self, text):
        return f'"result":"{text}"' in self.log.read_text()

    def plugin_off(self):
        return _edited(self.home / ".claude" / "settings.json", lambda settings: settings.update(disableAllHooks=True))

    def prompt(self, text):
        self.process.stdin.write(json.dumps({"type": "user", "message": {"role": "user", "content": text}}).encode())
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def write(self, path, text):
        return "Write", {"file_path": str(path), "content": text}

    def shell(self, command):
        return "Bash", {"command": command}


class Gateway(Runtime):
    tools = "peergate_"

    def __init__(self, home, name, chat, number):
        super().__init__(home, name)
        self.chat, self.token = chat, f"{number}:{'dummy' * 7}"
        self.env["HTTPS_PROXY"] = chat.url

    def ready(self):
        until(lambda: self.token in self.chat.polling or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        super().stop()
        self.chat.polling.discard(self.token)

    def prompt(self, text, chat=Chat.PERSON):
        self.chat.say(chat, text, self.token)

    def answered(self, text):
        return self.posted(text)

    def posted(self, text, chat=Chat.PERSON):
        return [post for post in self.chat.posted(chat, text) if post["bot"] == self.token]


class Hermes(Gateway):
    runtime = "hermes"

    def __init__(self, home, name, chat, number):
        super().__init__(home, name, chat, number)
        self.command = [CACHE / "hermes" / "bin" / "hermes"]
        self.config = home / ".hermes" / "config.yaml"
        self.config.parent.mkdir()
        # With no fallback address Hermes goes looking for one. This one is reserved for examples, and is switched off.
        extra = {"base_url": f"{chat.url}/bot", "fallback_ips": ["233.252.0.1"]}
        telegram = {"enabled": True, "token": self.token, "extra": extra}
        settings = {
            "model": {
                "provider": "custom",
                "default": "scripted",
                "base_url": f"{self.model.url}/v1",
                "api_key": "dummy",
                "context_length": 200_000,
            },
            "terminal": {"cwd": str(self.work)},
            "security": {"tirith_enabled": False},
            "approvals": {"mode": "manual", "destructive_slash_confirm": False},
            "model_catalog": {"enabled": False},
            "auxiliary": {"title_generation": {"enabled": False}},
            "display": {"tool_progress": "off", "busy_input_mode": "queue"},
            "platforms": {"telegram": telegram},
        }
        self.config.write_text(json.dumps(settings))
        (self.config.parent / "models_dev_cache.json").write_text('{"custom": {"models": {}}}')
        (self.config.parent / ".update_check").write_text(json.dumps({"ts": time.time(), "behind": 0}))
        self.env |= {
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
            "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS": "1",
            "TELEGRAM_BOT_TOKEN": self.token,
            "TELEGRAM_ALLOWED_USERS": str(Chat.PERSON),
            "TELEGRAM_HOME_CHANNEL": str(Chat.PERSON),
        }

    def start(self):
        self.launch(*self.command, "gateway", "run")
        return self

    @contextlib.contextmanager
    def plugin_off(self):
        assert self.run(*self.command, "plugins", "disable", "peergate").returncode == 0
        yield
        assert self.run(*self.command, "plugins", "enable", "peergate").returncode == 0

    def write(self, path, text):
        return "write_file", {"path": str(path), "content": text}

    def shell(self, command):
        return "terminal", {"command": command}


class OpenClaw(Gateway):
    runtime = "openclaw"

    def __init__(self, home, name, chat, number):
        super().__init__(home, name, chat, number)
        # The scratch PATH may hold an older Node.js or none, and a version manager's shim needs the real home.
        node = Path(subprocess.check_output(["node", "--print", "process.execPath"], text=True).strip())
        self.command = [node, CACHE / "openclaw" / "node_modules" / "openclaw" / "openclaw.mjs"]
        self.config = home / ".openclaw" / "openclaw.json"
        self.config.parent.mkdir()
        model = {"id": "scripted", "name": "scripted", "input": ["text", "image"], "contextWindow": 200_000}
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "apiKey": "dummy",
            "api": "openai-completions",
            "models": [model],
        }
        settings = {
            "gateway": {
                "mode": "local",
                "bind": "loopback",
                "port": free_port(),
                "auth": {"mode": "token", "token": "dummy-token-for-tests"},
                "controlUi": {"enabled": False},
            },
            "update": {"checkOnStart": False},
            "logging": {"file": str(home / "openclaw.log")},
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"local": provider}},
            "agents": {
                "defaults": {
                    "model": {"primary": "local/scripted"},
                    "workspace": str(self.work),
                    "skipBootstrap": True,
                    "heartbeat": {"every": "0m"},
                }
            },
            "commands": {"ownerAllowFrom": [f"telegram:{Chat.PERSON}"]},
            "tools": {"profile": "coding", "alsoAllow": ["message"]},
            "plugins": {"allow": ["telegram"], "slots": {"memory": "none"}},
            "channels": {
                "telegram": {
                    "enabled": True,
                    "botToken": self.token,
                    "apiRoot": chat.url,
                    "dmPolicy": "allowlist",
                    "allowFrom": [str(Chat.PERSON)],
                    "groupPolicy": "open",
                    "groups": {"*": {"requireMention": False}},
                }
            },
        }
        self.config.write_text(json.dumps(settings))
        self.env |= {
            "PATH": f"{node.parent}:{self.env['PATH']}",
            "OPENCLAW_NO_AUTO_UPDATE": "1",
            "OPENCLAW_DISABLE_BONJOUR": "1",
        }

    def start(self):
        self.launch(*self.command, "gateway", "run")
        return self

    def plugin_off(self):
        return _edited(self.config, lambda settings: settings["plugins"]["entries"]["peergate"].update(enabled=False))

    def hidden(self, tool, args):
        """A call of a tool that OpenClaw keeps behind its tool search."""
        return "tool_call", {"id": tool, "args": args}

    def write(self, path, text):
        return "write", {"path": str(path), "content": text}

    def shell(self, command):
        return "exec", {"command": command}

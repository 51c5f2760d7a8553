"""A scripted model and a chat service on loopback, for driving real runtimes."""

import itertools
import json
import re
import threading
import time
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar
from urllib.parse import parse_qsl, urlsplit


class Server:
    """Subclasses write `answer(path, body)`, which returns JSON, or a list of server-sent events."""

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                answer = owner.answer(urlsplit(self.path).path, self.body())
                streamed = isinstance(answer, list)
                data = ("".join(answer) if streamed else json.dumps(answer)).encode()
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_HEAD = do_POST

            def body(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length") or 0))
                kind = self.headers.get("Content-Type", "")
                if "multipart" in kind:
                    parts = BytesParser().parsebytes(f"Content-Type: {kind}\n\n".encode() + raw).get_payload()
                    return {part.get_param("name", header="content-disposition"): part.get_payload() for part in parts}
                return dict(parse_qsl(raw.decode())) if "urlencoded" in kind else json.loads(raw or "{}")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A runtime that stops hangs up on its long poll.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Model(Server):
    """Speaks the Anthropic and OpenAI protocols.

    `when(cue, *steps)` scripts it. A step is a text, a tool's name and arguments, or a function that gives one. The
    latest cue in a conversation picks the script, and the number of answers since then picks the step.
    """

    def __init__(self):
        self.scripts = {}
        self.requests = []
        self._numbers = itertools.count(1)

    def when(self, cue, *steps):
        self.scripts[cue] = steps
        return cue

    def saw(self, text):
        """The newest conversation in which something other than the model itself said `text`, as one string."""
        for request in reversed(self.requests):
            said = json.dumps([m for m in request["messages"] if m["role"] != "assistant"], ensure_ascii=False)
            if text in said:
                return said
        return None

    def step(self, messages):
        answers = 0
        for message in reversed(messages):
            if message["role"] == "assistant":
                answers += 1
                continue
            # OpenClaw follows a prompt with the chat's earlier messages, whose cues are spent.
            said = re.sub("<<<BEGIN_OPENCLAW_INTERNAL.*?<<<END_", "", json.dumps(message))
            if cue := max((cue for cue in list(self.scripts) if cue in said), key=said.rfind, default=None):
                steps = self.scripts[cue]
                return steps[answers] if answers < len(steps) else "Done."
        return "Noted."

    def answer(self, path, body):
        if "count_tokens" in path or "messages" not in body:
            return {"input_tokens": 1, "data": [{"id": "scripted", "context_length": 200_000}]}
        step = self.step(body["messages"]) if body.get("tools") else "Untitled"
        self.requests.append(body)
        step = step() if callable(step) else step
        write = _anthropic if path.endswith("/messages") else _openai
        return write(step, f"call{next(self._numbers)}x{time.time_ns()}", body)


def _anthropic(step, id, body):
    usage = {"input_tokens": 1, "output_tokens": 1}
    if isinstance(step, str):
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    else:
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": step[0], "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"
    message = {"id": id, "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage}
    events = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def _openai(step, id, body):
    if isinstance(step, str):
        said, stop = {"role": "assistant", "content": step}, "stop"
    else:
        call = {"index": 0, "id": id, "type": "function"}
        call["function"] = {"name": step[0], "arguments": json.dumps(step[1])}
        said, stop = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    head = {"id": id, "created": 1, "model": body["model"]}
    if not body.get("stream"):
        return head | {"object": "chat.completion", "choices": [{"index": 0, "message": said, "finish_reason": stop}]}
    choices = [{"index": 0, "delta": said}, {"index": 0, "delta": {}, "finish_reason": stop}]
    chunks = [json.dumps(head | {"object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    return [f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]")]


class Chat(Server):
    """Enough of Telegram's Bot API for several bots to share its chats. A chat with a negative id is a group."""

    PERSON = 7001
    _AUTHOR: ClassVar = {"id": PERSON, "is_bot": False, "first_name": "Tester"}

    def __init__(self):
        self.posts = []
        """Everything that a bot made public: its `bot`, `method`, `chat`, `text` and `buttons`."""
        self.polling = set()
        self._updates = {}
        self._numbers = itertools.count(100)
        self._news = threading.Condition()

    def say(self, chat, text, *tokens):
        """The person writes in a chat, and the bots with these tokens see the same message."""
        message = self._message(chat, text, self._AUTHOR)
        if text.startswith("/"):
            message["entities"] = [{"type": "bot_command", "offset": 0, "length": len(text.split()[0])}]
        self._tell(tokens, message=message)

    def press(self, post, label):
        """The person presses a button under a bot's post."""
        buttons = (button for row in json.loads(post["buttons"])["inline_keyboard"] for button in row)
        data = next(button["callback_data"] for button in buttons if label in button["text"].lower())
        message = self._message(post["chat"], post["text"], self._AUTHOR)
        press = {"id": "1", "from": self._AUTHOR, "chat_instance": "1", "data": data, "message": message}
        self._tell([post["bot"]], callback_query=press)

    def _tell(self, tokens, **update):
        with self._news:
            for token in tokens:
                self._updates.setdefault(token, []).append({"update_id": next(self._numbers), **update})
            self._news.notify_all()

    def posted(self, chat, text=""):
        return [post for post in self.posts if post["chat"] == chat and text in post["text"]]

    def answer(self, path, body):
        token, _, method = path.removeprefix("/bot").partition("/")
        number = int(token.split(":")[0])
        me = {"id": number, "is_bot": True, "first_name": "Bot", "username": f"b{number}_bot"}
        result = True
        if method == "getMe":
            result = me | {"can_join_groups": True, "can_read_all_group_messages": True}
        elif method == "getUpdates":
            self.polling.add(token)
            offset = int(body.get("offset") or 0)

            def fresh():
                return [update for update in self._updates.get(token, []) if update["update_id"] >= offset]

            with self._news:
                result = self._news.wait_for(fresh, timeout=min(float(body.get("timeout") or 0), 5))
        elif method == "getWebhookInfo":
            result = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
        elif method == "getChat":
            result = self._message(int(body["chat_id"]), "", me)["chat"]
        elif method.startswith(("send", "edit")) and method != "sendChatAction":
            chat, text = int(body["chat_id"]), str(body.get("text") or body.get("question") or body.get("rich_message"))
            text = text.replace("\\", "") if body.get("parse_mode") == "MarkdownV2" else text
            self.posts.append(
                {"bot": token, "method": method, "chat": chat, "text": text, "buttons": body.get("reply_markup")}
            )
            result = self._message(chat, text, me) | ({"poll": {"id": "1"}} if method == "sendPoll" else {})
        return {"ok": True, "result": result}

    def _message(self, chat, text, author):
        place = {"id": chat, "type": "supergroup", "title": "Team"} if chat < 0 else {"id": chat, "type": "private"}
        return {
            "message_id": next(self._numbers),
            "date": int(time.time()),
            "chat": place,
            "from": author,
            "text": text,
        }

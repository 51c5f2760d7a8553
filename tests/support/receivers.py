"""Servers on loopback that stand where a collector or a chat service would."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Receiver:
    """Keeps what is posted to it. It answers with `status`, or never if that is None."""

    def __init__(self, status=200):
        self.status = status
        self.posts = []
        self._closing = threading.Event()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), receiver.status
                if self.headers["Content-Encoding"] == "gzip":
                    body = gzip.decompress(body)
                receiver.posts.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, status=status))
                if status is None:
                    receiver._closing.wait()
                    return
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def spans(self, trace_id=None):
        """The spans that have arrived over OTLP."""
        found = [
            SimpleNamespace(
                name=span.name,
                trace_id=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex(),
                links=[link.trace_id.hex() for link in span.links],
                seconds=(span.end_time_unix_nano - span.start_time_unix_nano) / 1e9,
                attributes=_plain(span.attributes),
                resource=_plain(batch.resource.attributes),
            )
            for post in list(self.posts)
            for batch in ExportTraceServiceRequest.FromString(post.body).resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]
        return [span for span in found if trace_id in (None, span.trace_id)]


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}

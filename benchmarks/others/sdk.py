"""peergate's SDK, apart from the benchmark's own process, since tracing is set up once for a whole process."""

from types import SimpleNamespace

import contenders
from others import serve

serve(lambda received, url, creds: contenders.sdk(SimpleNamespace(url=url, operator_creds=creds), received))

"""One worker: `PORT RECORD_URL CACHE_URL MODELS_JSON_FILE`, with the token key in `REFERENCE_SECRET`."""

import gc
import json
import os
import socket
import sys
from pathlib import Path

import uvicorn

from .app import create_app

port, record_url, cache_url, model = sys.argv[1:]
app = create_app(record_url, cache_url, json.loads(Path(model).read_text()), os.environ["REFERENCE_SECRET"])
config = uvicorn.Config(
    app,
    loop="uvloop",
    http="httptools",
    log_level="warning",
    access_log=False,
    proxy_headers=False,
    server_header=False,
    timeout_keep_alive=3_600,
)
# With a socket each, workers get even shares of the connections. On a shared one, the first awake takes most.
listener = socket.create_server(("127.0.0.1", int(port)), backlog=2_048, reuse_port=True)
gc.freeze()
print("A worker is ready", flush=True)
uvicorn.Server(config).run([listener])

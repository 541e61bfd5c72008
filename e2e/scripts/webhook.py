"""A webhook that verifies each request with the Standard Webhooks library, and fails or hangs at random.

Usage: webhook.py HOST PORT SECRET FILE [CERTIFICATE KEY]. It appends each change that it takes to FILE, as a line of JSON.
"""

import json
import random
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

host, port, secret, path, *certificate = sys.argv[1:]
lock = threading.Lock()
random.seed(1)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        changes = Webhook(secret).verify(body, dict(self.headers))["changes"]
        luck = random.random() if changes else 1
        if luck < 0.05:
            # The Sink has given up by then, so this is taken out of order.
            time.sleep(3)
        if not 0.05 <= luck < 0.15:
            with lock, open(path, "a", encoding="utf-8") as file:
                file.writelines(json.dumps(change) + "\n" for change in changes)
        self.send_response(503 if luck < 0.25 else 204)
        self.end_headers()


server = ThreadingHTTPServer((host, int(port)), Handler)
if certificate:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()

"""Keeps a copy of a Sink's tables in memory. docs/guides/webhook.md sets up the other side.

Usage: pip install standardwebhooks; SIGNING_SECRET=whsec_... python3 webhook.py PORT
"""

import json
import os
import sys
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

verifier = Webhook(os.environ["SIGNING_SECRET"])
# For each table and key: the id of the last change, and the row. A deleted row is None.
tables: dict[str, dict[str, tuple[str, dict | None]]] = defaultdict(dict)
last_truncate: dict[str, str] = defaultdict(str)


def apply(change: dict) -> None:
    id, table = change["id"], change["table"]
    rows, key = tables[table], json.dumps(change["key"])
    last_id, _ = rows.get(key, ("", None))
    if id <= max(last_id, last_truncate[table]):
        return  # This change, or a later one, has been applied already.
    if change["action"] == "truncate":
        rows.clear()
        last_truncate[table] = id
    else:
        rows[key] = (id, None if change["action"] == "delete" else change["record"])
    print(change["action"], table, key, flush=True)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        try:
            for change in verifier.verify(body, dict(self.headers))["changes"]:
                apply(change)
            self.send_response(204)
        except WebhookVerificationError:
            self.send_response(401)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

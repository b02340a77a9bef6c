"""A service that stores an invoice and enqueues its job in one transaction.

It needs no Sluice library, only the function sluice.enqueue. With `scheduler dev`
running on the shipped config.yaml, and the variable that it prints exported:

    pip install -r requirements.txt
    python3 service.py 9100
    curl localhost:9100 -d '{"number": "A-1", "pages": 40, "lines": [1200, 3000]}'
    scheduler jobs list
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg

URL = os.environ["SLUICE_DATABASE_URL"]
LARGEST_BODY = 1 << 20


def accept(invoice: str) -> int:
    """Commits the invoice and its job, or neither, and returns the job's id."""
    with psycopg.connect(URL) as db:
        (job,) = db.execute("select sluice.enqueue('read-invoice', %s::jsonb)", [invoice]).fetchone()
        db.execute("insert into example_invoice values (%s::jsonb ->> 'number', %s)", [invoice, job])
    return job


class Invoices(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 < length <= LARGEST_BODY:
                raise ValueError("send an invoice of at most 1 MiB")
            self.reply(202, {"job": accept(self.rfile.read(length).decode())})
        except psycopg.errors.UniqueViolation:
            self.reply(409, {"error": "an invoice has that number already"})
        except (ValueError, psycopg.DataError, psycopg.IntegrityError) as error:
            self.reply(400, {"error": str(error)})

    def reply(self, status: int, body: dict):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() + b"\n")


if __name__ == "__main__":
    with psycopg.connect(URL) as db:
        db.execute("create table if not exists example_invoice (number text primary key, job bigint not null)")
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9100), Invoices)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()

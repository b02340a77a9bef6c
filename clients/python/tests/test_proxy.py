"""What a worker does when a load balancer answers in place of a node."""

import asyncio
import contextlib
import http.server
import threading
from collections.abc import Callable, Iterator

import httpx
from cluster import TOKEN, Cluster
from conftest import Serve

import sluice


@contextlib.contextmanager
def proxy(cluster: Cluster, trouble: Callable[[str], int | None]) -> Iterator[str]:
    """Passes a request on to the node, unless trouble has a status for its path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status := trouble(self.path):
                answer = httpx.Response(status, text="no server is available")
            else:
                answer = node.request(self.command, self.path, content=body, headers=dict(self.headers))
            self.send_response(answer.status_code)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST

    with (
        httpx.Client(base_url=cluster.url, timeout=60) as node,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_only_a_nodes_404_is_a_refusal(cluster: Cluster, name: str, serve: Serve) -> None:
    statuses = iter([404, 503])
    with proxy(cluster, lambda path: next(statuses, None) if path.endswith("/quartz") else None) as url:
        serve(lambda attempt: attempt.call("quartz"), url=url, wait=0.2)
        assert "no schedule that was imported" in cluster.reason(cluster.enqueue(name), "failed")


def test_work_that_is_done_is_not_handed_back(cluster: Cluster, name: str) -> None:
    stopping = threading.Event()
    runs: list[int] = []

    async def main(url: str) -> None:
        worker = sluice.Worker(name, url=url, token=TOKEN, wait=0.2, grace=0)
        worker.capability(name)(lambda attempt: runs.append(attempt.number))
        serving = asyncio.create_task(worker.serve())
        assert await asyncio.to_thread(stopping.wait, 60)
        serving.cancel()
        await asyncio.wait([serving])

    def trouble(path: str) -> int | None:
        if path.endswith("/results") and not stopping.is_set():
            stopping.set()
            return 503
        return None

    job_id = cluster.enqueue(name)
    with proxy(cluster, trouble) as url:
        asyncio.run(main(url))
    assert (cluster.job(job_id)["state"], runs) == ("succeeded", [1])

// These need a node at SLUICE_URL, and an admin's SLUICE_TOKEN if it has tokens.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { connect, nodeUrl, persist, Refused, type Schemas } from "./api.js";
import { type Handler, work, type Worker } from "./worker.js";

const token = process.env.SLUICE_TOKEN;
const api = connect(nodeUrl, token);

function start(t: TestContext, handler: Handler, settings: Partial<Worker> = {}) {
  const name = `test-${randomUUID()}`;
  const stopping = new AbortController();
  const worker = { name, url: nodeUrl, token, concurrency: 1, heartbeat: 3000, grace: 0, ...settings };
  const working = work({ ...worker, handlers: { [name]: handler } }, stopping.signal);
  const stop = () => (stopping.abort(), working);
  t.after(() => stop().catch(() => {}));
  return { name, working, stop };
}

async function enqueue(capability: string, input: unknown = {}): Promise<number> {
  const { data, error } = await api.POST("/v1/jobs", { body: { capability, input } });
  assert.ok(data, error?.detail);
  return data.id;
}

async function reaches(id: number, state: Schemas["JobState"]): Promise<Schemas["Job"]> {
  for (const deadline = Date.now() + 60_000; ; await sleep(50)) {
    const { data: job } = await api.GET("/v1/jobs/{id}", { params: { path: { id } } });
    if (job?.state === state) return job;
    assert.ok(Date.now() < deadline, `the job is not ${state}: ${JSON.stringify(job)}`);
  }
}

/** Returns a handler that works until its attempt is over, and promises of its beginning and end. */
function endless() {
  const events = new EventTarget();
  const handler: Handler = async (_, over) => {
    events.dispatchEvent(new Event("began"));
    await once(over, "abort");
    events.dispatchEvent(new Event("ended"));
  };
  return { handler, began: once(events, "began"), ended: once(events, "ended") };
}

test("the program counts words, fails bad input, and exits on SIGTERM", async (t) => {
  const program = spawn(process.execPath, [fileURLToPath(new URL("main.js", import.meta.url))], { stdio: "inherit" });
  t.after(() => program.kill("SIGKILL"));
  const counted = await reaches(await enqueue("count-words", { text: " one two\nthree " }), "succeeded");
  assert.deepEqual(counted.output, { words: 3 });
  const refused = await reaches(await enqueue("count-words", { text: 7 }), "faulted");
  assert.match(refused.reason ?? "", /the input has no text/);
  program.kill("SIGTERM");
  assert.deepEqual(await once(program, "exit"), [0, null]);
});

test("an error is retried, whatever its text", async (t) => {
  const { name } = start(t, ({ attempt }) => {
    if (attempt === 1) throw new Error("not yet \0 \ud800");
    return attempt;
  });
  assert.equal((await reaches(await enqueue(name), "succeeded")).output, 2);
});

test("an output that cannot be sent or stored faults its job at once", async (t) => {
  const { name } = start(t, ({ input }) => (input === "big" ? 1n : "\0"));
  for (const input of ["big", "nul"]) assert.equal((await reaches(await enqueue(name, input), "faulted")).attempts, 1);
});

test("heartbeats keep a long attempt, and the grace lets it finish", async (t) => {
  const { name, stop } = start(t, () => sleep(5000, "done"), { grace: 60_000 });
  const id = await enqueue(name);
  await reaches(id, "running");
  await sleep(4000);
  await stop();
  assert.equal((await reaches(id, "succeeded")).attempts, 1);
});

test("a cancel stops the handler", async (t) => {
  const { handler, began, ended } = endless();
  const id = await enqueue(start(t, handler).name);
  await began;
  await api.POST("/v1/jobs/{id}/cancel", { params: { path: { id } } });
  await ended;
  await reaches(id, "cancelled");
});

test("what is left after the grace is handed back", async (t) => {
  const { handler, began, ended } = endless();
  const { name, stop } = start(t, handler, { heartbeat: 3_600_000 });
  const id = await enqueue(name);
  await began;
  await Promise.all([stop(), ended]);
  await reaches(id, "queued");
});

test("a worker that a node refuses stops", async (t) => {
  await assert.rejects(start(t, () => null, { heartbeat: 1 }).working, Refused);
});

test("a request is repeated while a node is away", async () => {
  let tries = 0;
  const answer = await persist(new AbortController().signal, 1000, () => {
    if (++tries === 1) return Promise.reject(new TypeError("fetch failed"));
    if (tries === 2) return Promise.resolve({ response: new Response(null, { status: 503 }) });
    return Promise.resolve({ data: tries, response: new Response() });
  });
  assert.equal(answer, 3);
});

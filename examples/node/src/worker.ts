// A pull worker: claim, send heartbeats, send the result.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, persist, Refused, type Schemas } from "./api.js";

export type Attempt = Schemas["ClaimedAttempt"];
type Result = Schemas["AttemptResult"];

/** Returns the job's output. What it throws is retried, unless it is Failed. It should stop when `over` aborts. */
export type Handler = (attempt: Attempt, over: AbortSignal) => unknown;

/** The work cannot succeed, so it is not retried. */
export class Failed extends Error {}

/** Spans are in milliseconds. */
export interface Worker {
  name: string;
  url: string;
  token?: string;
  handlers: Record<string, Handler>;
  concurrency: number;
  /** How long it may be silent before its attempts run elsewhere. */
  heartbeat: number;
  /** How long attempts have to finish once it stops. */
  grace: number;
}

const wait = 20_000;
const timeToAnswer = 10_000;

/** Works until `stop` aborts or a node refuses the worker, and then drains. */
export async function work(worker: Worker, stop: AbortSignal): Promise<void> {
  const api = connect(worker.url, worker.token);
  const claim: Schemas["Claim"] = {
    worker: worker.name,
    instance: randomUUID(),
    capabilities: Object.keys(worker.handlers),
    heartbeat: `${worker.heartbeat}ms`,
    wait: `${wait}ms`,
  };
  const running = new Set<Promise<void>>();
  const abandon = new AbortController();
  setMaxListeners(0, abandon.signal);
  let wake = () => {};
  stop.addEventListener("abort", () => wake());
  try {
    while (!stop.aborted) {
      const max = Math.min(worker.concurrency - running.size, 1000);
      if (max === 0) {
        await new Promise<void>((resolve) => (wake = resolve));
        continue;
      }
      const { attempts } = await persist(stop, wait + timeToAnswer, (signal) =>
        api.POST("/v1/claims", { body: { ...claim, max }, signal }),
      );
      for (const attempt of attempts ?? []) {
        const one = run(worker, attempt, abandon.signal).finally(() => {
          running.delete(one);
          wake();
        });
        running.add(one);
      }
    }
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    const grace = setTimeout(() => abandon.abort(), worker.grace);
    await Promise.all(running);
    clearTimeout(grace);
  }
}

/** Holds the attempt's slot until its handler has returned, or hands it back once `abandon` aborts. */
async function run(worker: Worker, attempt: Attempt, abandon: AbortSignal): Promise<void> {
  const api = connect(worker.url, attempt.token);
  const over = new AbortController();
  const send = (body: Result) =>
    persist(over.signal, timeToAnswer, (signal) => api.POST("/v1/attempt/result", { body, signal }));

  async function keepAlive(): Promise<void> {
    for (;;) {
      await sleep(worker.heartbeat / 3, undefined, { signal: over.signal });
      await persist(over.signal, worker.heartbeat / 3, (signal) => api.POST("/v1/attempt/heartbeat", { signal }));
    }
  }

  async function finish(): Promise<void> {
    try {
      await send(await conclude(worker.handlers[attempt.capability], attempt, over.signal));
    } catch (error) {
      if (!(error instanceof Refused) || error.status === 409) throw error;
      await send({ outcome: "failed", reason: `the result was refused: ${error.message}` });
    }
  }

  keepAlive().catch((error: unknown) => over.abort(error)); // A 409 says that it was cancelled or has expired.
  let giveUp = () => {};
  const abandoned = new Promise<void>((resolve) => (giveUp = resolve));
  abandon.addEventListener("abort", giveUp);
  try {
    await Promise.race([finish(), abandoned]);
    over.abort();
    if (abandon.aborted) await api.POST("/v1/attempt/hand-back", { signal: AbortSignal.timeout(3000) });
  } catch (error) {
    console.warn(`job ${attempt.job_id}: no result was taken: ${String(error)}`);
  } finally {
    over.abort();
    abandon.removeEventListener("abort", giveUp);
  }
}

async function conclude(handler: Handler | undefined, attempt: Attempt, over: AbortSignal): Promise<Result> {
  let output: unknown;
  try {
    if (!handler) throw new Failed(`no handler has the capability ${attempt.capability}`);
    output = await handler(attempt, over);
  } catch (error) {
    if (error instanceof Failed) return { outcome: "failed", reason: storable(error.message) };
    return { outcome: "error", reason: storable((error instanceof Error && error.stack) || String(error)) };
  }
  try {
    JSON.stringify(output);
  } catch (error) {
    return { outcome: "failed", reason: storable(`the output is not JSON: ${String(error)}`) };
  }
  return { outcome: "success", output };
}

/** PostgreSQL stores neither a NUL nor half of a surrogate pair. */
function storable(reason: string): string {
  return reason.slice(0, 4000).replaceAll("\0", "\ufffd").replace(/\p{Surrogate}/gu, "\ufffd");
}

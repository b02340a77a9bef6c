// A node's HTTP API. The compiler checks every path, body and answer against its /openapi.json.
import { setTimeout as sleep } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "../generated/api.js";

export type Schemas = components["schemas"];

export const nodeUrl = process.env.SLUICE_URL ?? "http://localhost:8080";

export function connect(url: string, token?: string) {
  return createClient<paths>({ baseUrl: url, headers: token ? { authorization: `Bearer ${token}` } : {} });
}

/** A node refused a request as wrong or too late. Repeating it would not help. */
export class Refused extends Error {
  constructor(
    readonly status: number,
    detail = "refused",
  ) {
    super(`${detail} (HTTP ${status})`);
  }
}

interface Answer<T> {
  data?: T;
  error?: Schemas["ErrorModel"];
  response: Response;
}

/** Repeats a request until a node takes or refuses it, or `until` aborts. Each try has `patience` milliseconds. */
export async function persist<T>(
  until: AbortSignal,
  patience: number,
  request: (signal: AbortSignal) => Promise<Answer<T>>,
): Promise<T> {
  for (;;) {
    until.throwIfAborted();
    const once = new AbortController();
    const cut = () => once.abort();
    const timer = setTimeout(cut, patience);
    until.addEventListener("abort", cut);
    try {
      const { data, error, response } = await request(once.signal);
      if (data !== undefined) return data;
      const { status } = response;
      if (status < 500 && status !== 408 && status !== 429) throw new Refused(status, error?.detail);
      console.warn(`a node answered ${status}: trying again`);
    } catch (error) {
      if (error instanceof Refused || until.aborted) throw error;
      console.warn(`no node answered: trying again after ${String(error)}`);
    } finally {
      clearTimeout(timer);
      until.removeEventListener("abort", cut);
    }
    await sleep(500 + 1000 * Math.random(), undefined, { signal: until });
  }
}

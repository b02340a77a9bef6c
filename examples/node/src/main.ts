import { nodeUrl } from "./api.js";
import { type Attempt, Failed, work } from "./worker.js";

function countWords({ input }: Attempt): { words: number } {
  const text = typeof input === "object" && input !== null && "text" in input && input.text;
  if (typeof text !== "string") throw new Failed('the input has no text: send {"text": "some words"}');
  return { words: text.match(/\S+/g)?.length ?? 0 };
}

const stop = new AbortController();
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => stop.abort());

await work(
  {
    name: "word-counter",
    url: nodeUrl,
    token: process.env.SLUICE_TOKEN,
    handlers: { "count-words": countWords },
    concurrency: 10,
    heartbeat: 30_000,
    grace: 25_000,
  },
  stop.signal,
);
process.exit(); // A handler that was handed back may still be at work.

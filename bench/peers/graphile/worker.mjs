// Graphile Worker as a worker process of the benchmark. The protocol is in worker.go.
import { createInterface } from "node:readline";
import { Logger, run, runMigrations } from "graphile-worker";

const spec = JSON.parse(process.env.SLUICE_BENCH_WORKER);
const logger = new Logger(() => (level, message) => {
  if (level === "error" || level === "warning") console.error(message);
});
const preset = { worker: { connectionString: spec.url, logger, ...spec.tuning } };

let runner;
let calls = 0;
const delays = [];

function noop({ sent }) {
  if (sent) delays.push(performance.now() - sent);
  calls++;
}

const commands = {
  async start() {
    runner = await run({ preset, taskList: { noop }, parsedCronItems: [], noHandleSignals: true });
  },
  async enqueue() {
    await runner.addJob("noop", { sent: performance.now() });
  },
  calls: () => [calls],
  delays: () => delays.splice(0),
};

if (spec.install) await runMigrations({ preset });
console.log("[]");
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify((await commands[line]()) ?? []));
}
await runner?.stop();

// Reads a JSON array of calls on standard input, checks each against GitHub's
// OpenAPI description, and prints a JSON array with each call's faults.
const Ajv = require("ajv");
const addFormats = require("ajv-formats");
const description = require("@octokit/openapi/generated/api.github.com.json");

const ajv = addFormats(new Ajv({ strict: false, allErrors: true, validateSchema: false }));

// resolve replaces every reference in node with its target.
function resolve(node) {
  if (node === null || typeof node !== "object") return node;
  if (Array.isArray(node)) return node.map(resolve);
  if (node.$ref) return resolve(node.$ref.split("/").slice(1).reduce((at, key) => at[key], description));
  return Object.fromEntries(Object.entries(node).map(([key, value]) => [key, resolve(value)]));
}

function operationFor(method, path) {
  for (const [template, operations] of Object.entries(description.paths)) {
    if (operations[method] && new RegExp(`^${template.replace(/\{[^}]+\}/g, "[^/]+")}$`).test(path)) {
      return resolve(operations[method]);
    }
  }
}

function bodyFaults(what, body, declared, extra) {
  const schema = declared?.content?.["application/json"].schema;
  if (!schema) return body === "" ? [] : [`${what} has a body that is not described`];
  const validate = ajv.compile({ ...schema, ...extra });
  return validate(JSON.parse(body)) ? [] : [ajv.errorsText(validate.errors, { dataVar: what })];
}

function faults(call) {
  const [path, query] = call.url.split("?");
  const operation = operationFor(call.method.toLowerCase(), path);
  if (!operation) return ["no such operation"];
  const found = bodyFaults("request", call.request, operation.requestBody, { additionalProperties: false });
  for (const name of new URLSearchParams(query).keys()) {
    if (!operation.parameters.some((p) => p.in === "query" && p.name === name)) found.push(`no parameter ${name}`);
  }
  for (const change of operation["x-github-breaking-changes"] ?? []) {
    if (!call.version || call.version >= change.version) found.push(`the operation differs from version ${change.version}`);
  }
  // The description leaves out the refusals that any operation can give.
  const general = call.status >= 400 ? resolve(description.components.responses.forbidden) : undefined;
  const response = operation.responses[call.status] ?? general;
  if (!response) return [...found, `no response ${call.status}`];
  return [...found, ...bodyFaults("reply", call.reply, response)];
}

console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(faults)));

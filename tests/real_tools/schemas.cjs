// Holds the mock to GitHub's published schemas. Reads a request on each line, and answers on one.
//
//   {query, variables}            is the query valid?
//   {query, variables, root}      and what does the schema make of `root` for it?
//   {method, path, status, headers, body}   is that a documented REST reply?

const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const Ajv = require("ajv");
const graphql = require("graphql");

const load = (file) => JSON.parse(fs.readFileSync(path.join(process.env.NODE_PATH, "@octokit", file)));
const schema = graphql.buildClientSchema(load("graphql-schema/schema.json"));
const rest = load("openapi/generated/api.github.com.json");
const ajv = new Ajv({ strict: false, validateFormats: false });

function run({ query, variables, root, page }) {
  const document = graphql.parse(query);
  const invalid = graphql.validate(schema, document);
  if (invalid.length) return { faults: invalid.map(String) };
  if (!root) {
    const definitions = graphql.getOperationAST(document).variableDefinitions;
    return { faults: (graphql.getVariableValues(schema, definitions, variables ?? {}).errors ?? []).map(String) };
  }
  let laterPages = 0;
  // An array stands for a connection, and is served in pages.
  const fieldResolver = (source, { first, last, after }, _, { fieldName, returnType }) => {
    const all = source[fieldName];
    if (!Array.isArray(all) || !graphql.getNamedType(returnType).name.endsWith("Connection")) return all;
    const size = first ?? last;
    if (!(size >= 1 && size <= 100)) throw new Error(`${fieldName} needs a first or last from 1 to 100`);
    const start = last ? Math.max(0, all.length - last) : Number(after ?? 0);
    const end = Math.min(all.length, start + Math.min(size, page));
    if (after) laterPages += 1;
    const pageInfo = { hasNextPage: end < all.length, endCursor: end > start ? String(end) : null };
    return { nodes: all.slice(start, end), totalCount: all.length, pageInfo };
  };
  const ran = graphql.executeSync({ schema, document, rootValue: root, variableValues: variables, fieldResolver });
  return { faults: (ran.errors ?? []).map(String), data: ran.data, laterPages };
}

function resolved(part) {
  return part.$ref ? part.$ref.split("/").slice(1).reduce((at, key) => at[key], rest) : part;
}

function mismatches(shape, value) {
  return ajv.validate(resolved(shape), value) ? [] : [ajv.errorsText()];
}

function check({ method, path, status, headers, body }) {
  // An operation does not list the errors that any can give, such as a rate limit.
  const ofError = status >= 400 ? mismatches(rest.components.schemas["basic-error"], body) : [];
  if (path === "/graphql") return ofError;
  for (const [template, operations] of Object.entries(rest.paths)) {
    const pattern = template.replace(/\{(.+?)\}/g, (_, name) => `(?<${name.replaceAll("-", "_")}>[^/]+)`);
    const match = path.match(`^${pattern}$`);
    const operation = match && operations[method.toLowerCase()];
    if (!operation) continue;
    const parameters = (operation.parameters ?? []).map(resolved).filter((it) => it.in === "path");
    const faults = parameters.flatMap(({ name, schema }) => {
      const value = match.groups[name.replaceAll("-", "_")];
      return mismatches(schema, schema.type === "integer" ? Number(value) : value);
    });
    if (status >= 400) return [...faults, ...ofError];
    if (!operation.responses[status]) return [`${template} never answers ${status}`];
    const missing = Object.keys(resolved(operation.responses[status]).headers ?? {}).filter((it) => !headers.includes(it));
    return [...faults, ...missing.map((name) => `the header ${name} is missing`)];
  }
  return [`there is no ${method} ${path}`];
}

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  let answer;
  try {
    const request = JSON.parse(line);
    answer = request.query ? run(request) : { faults: check(request) };
  } catch (error) {
    answer = { faults: [String(error)] };
  }
  console.log(JSON.stringify(answer));
});

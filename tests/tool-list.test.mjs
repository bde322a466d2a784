// The live tool list: what providers accept, what it costs, and that the skill and docs match it.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { assertHas } from "./support/agent.mjs";
import { newAddress } from "./support/chain.mjs";
import { weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

/** What every provider's subset of JSON Schema has. */
const KEYWORDS = ["type", "description", "properties", "required", "items", "enum"];
const TYPES = ["object", "array", "string", "integer", "boolean"];
const READ_ONLY = ["card", "check_payment", "discover", "history"];

const source = (path) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");
const [skill, manual] = [source("crates/connect/skill/SKILL.md"), source("docs/tools.md")];

const { wallet, issue } = await startWorld({ after });
const toolsOf = async (terms) => (await (await issue(terms)).agent.client.listTools()).tools;
const contract = { targets: [newAddress()], selectors: ["stake(uint256)"] };
const tools = await toolsOf(weekly("10", { contract, maxUses: 5 }));

/** The rows of the tables under a heading, by the name in their first cell. */
function rows(text, heading) {
  const section = text.split(/^## /m).find((part) => part.startsWith(`${heading}\n`));
  return new Map([...section.matchAll(/^\| `([\w.]+)` \|(.*)$/gm)].map(([, ...row]) => row));
}
const assertLists = (text, heading, names) =>
  assert.deepEqual([...rows(text, heading).keys()].sort(), names.toSorted());

function assertPlain(schema, path, isInput) {
  assert.ok(TYPES.includes(schema.type), `${path} has no single type`);
  const strange = Object.keys(schema).filter((keyword) => !KEYWORDS.includes(keyword));
  assert.deepEqual(strange, [], `${path} has keywords that some providers refuse`);
  assert.equal(schema.type === "array", "items" in schema, path);
  if (isInput && schema.type === "object") assert.ok(schema.properties, `${path} is untyped`);
  for (const name of schema.required ?? []) assert.ok(name in schema.properties, `${path}.${name}`);
  const children = { ...schema.properties, ...(schema.items && { "[]": schema.items }) };
  for (const [name, child] of Object.entries(children)) {
    assertPlain(child, `${path}.${name}`, isInput);
  }
}

test("every schema is typed, and uses only keywords that all providers take", () => {
  for (const { name, inputSchema, outputSchema } of tools) {
    assertPlain(inputSchema, name, true);
    assertPlain(outputSchema, `${name}'s output`, false);
  }
});

test("a pay card's whole list is under 12 kB", async () => {
  const bytes = Buffer.byteLength(JSON.stringify(await toolsOf(weekly("10"))));
  assert.ok(bytes < 12_000, `${bytes} bytes`);
});

test("annotations say which tools change things, and which pay", () => {
  for (const { name, annotations, inputSchema } of tools) {
    assert.equal(annotations.readOnlyHint, READ_ONLY.includes(name), name);
    if (!inputSchema.properties?.idempotency_key) continue;
    assertHas(annotations, { destructiveHint: true, idempotentHint: false, openWorldHint: true });
  }
});

test("the skill and the manual list exactly the live tools and statuses", () => {
  const statuses = tools.find(({ name }) => name === "pay").outputSchema.properties.status.enum;
  for (const text of [skill, manual]) {
    assertLists(
      text,
      "Tools",
      tools.map(({ name }) => name),
    );
    assertLists(text, "Statuses", statuses);
  }
});

test("the manual names every argument and every term", async () => {
  const shared = rows(manual, "Paying");
  for (const { name, inputSchema } of tools) {
    const pays = "idempotency_key" in (inputSchema.properties ?? {});
    const own = Object.keys(inputSchema.properties ?? {}).filter((it) => !(pays && shared.has(it)));
    const cell = rows(manual, "Tools").get(name).split("|")[0];
    const named = [...cell.matchAll(/`(\w+)\??`/g)].map(([, argument]) => argument);
    assert.deepEqual(named.sort(), own.sort(), name);
  }
  const { message } = await wallet.refusal(["card", "issue", "--name=x", '--terms={"x":1}']);
  const terms = [...message.split("expected")[1].matchAll(/`(\w+)`/g)].map(([, term]) => term);
  const documented = new Set([...rows(manual, "Terms").keys()].map((term) => term.split(".")[0]));
  assert.deepEqual([...documented].sort(), terms.sort());
});

test("the skill and the manual list exactly the codes that an agent can meet", () => {
  const variants = /pub enum Code \{([\s\S]+?)\/\/ Only the owner/.exec(
    source("crates/core/src/refusal.rs"),
  )[1];
  const snakeCase = (name) => name.replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();
  const codes = [...variants.matchAll(/^ +(\w+),$/gm)].map(([, name]) => snakeCase(name));
  for (const text of [skill, manual]) assertLists(text, "Codes", codes);
});

// `purser connect`, with each file read back by a parser that is not ours.
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import jsonc from "jsonc-parser";
import toml from "smol-toml";
import yaml from "yaml";
import { Agent, assertHas, CLIENT_INFO } from "./support/agent.mjs";
import { HOSTS, Home } from "./support/home.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const BOM = "\ufeff";

const { wallet, connect } = await startWorld({ after });
const issue = (name) => wallet.issue(weekly("10"), name);
const [research, errands] = [await issue("Research"), await issue("Errands")];

function servers(home, host, file = host) {
  const text = home.read(file).replace(BOM, "");
  const errors = [];
  const parse = { codex: toml.parse, goose: yaml.parse }[host];
  const settings = parse ? parse(text) : jsonc.parse(text, errors, { allowTrailingComma: true });
  assert.deepEqual(errors, [], text);
  return structuredClone(settings[HOSTS[host][1]] ?? {});
}

/** Whether `changed` is `original` with characters added, and none lost or moved. */
function assertOnlyAddedTo(original, changed) {
  let at = 0;
  for (const character of changed) if (character === original[at]) at++;
  assert.equal(at, original.length, `lost ${JSON.stringify(original.slice(at))} in\n${changed}`);
}

async function cardBehind(t, entry) {
  const [command, ...args] = [entry.command ?? entry.cmd, entry.args ?? []].flat();
  if (!command) {
    const url = entry.url ?? entry.httpUrl ?? entry.serverUrl ?? entry.uri;
    const token = (entry.headers ?? entry.http_headers).Authorization.replace("Bearer ", "");
    return (await (await Agent.connect(t, url, token)).card()).card_id;
  }
  const client = new Client(CLIENT_INFO);
  t.after(() => client.close());
  const env = entry.env ?? entry.envs ?? entry.environment;
  await client.connect(new StdioClientTransport({ command, args, env }));
  return (await new Agent(client).card()).card_id;
}

for (const host of Object.keys(HOSTS)) {
  test(`${host} gets entries that reach their cards, by HTTP and by the bridge`, async (t) => {
    const home = new Home(wallet);
    await home.connect(host, research);
    await home.connect(host, errands, "--stdio");
    const entries = servers(home, host);
    assert.deepEqual(Object.keys(entries), ["purser-research", "purser-errands"]);
    assert.equal(await cardBehind(t, entries["purser-research"]), research.card_id);
    assert.equal(await cardBehind(t, entries["purser-errands"]), errands.card_id);
    assert.equal("command" in entries["purser-research"], host === "claude-desktop");
    assert.equal(fs.statSync(home.path(host)).mode & 0o777, 0o600);

    await home.undo(host, errands);
    await home.undo(host, research);
    assert.ok(!fs.existsSync(home.path(host)), "the file that Purser made is gone");
  });
}

const crlf = (text) => text.replaceAll("\n", "\r\n");
const JSONC = `// Ünïcode\n{\n\t"big": 12345678901234567890.0, /* kept */\n\t"mcpServers": {\n\t\t"other": { "command": "x", }, // mine\n\t},\n}\n`;
const TOML = `# Mine\na.x = 1\nb = 'two'\na.y = 3\n\n[mcp_servers.other]  # kept\ncommand = "x"\n\n[tui]\nwide = true\n# The end\n`;
const YAML = `# Mine\nGOOSE_MODEL: 'x'  # kept\nextensions:\n    other:\n        enabled: true\n        args: [a, b]\n\n# Below\nlast: 1\n`;
const FILES = [
  ["cursor", "comments, tabs and trailing commas", JSONC],
  ["cursor", "a byte-order mark and CRLF", BOM + crlf(JSONC)],
  ["cursor", "mixed line ends", JSONC.replace("{\n", "{\r\n")],
  ["cursor", "one line", '{"mcpServers":{"other":{"command":"x"}},"a":[1,2]}'],
  ["cursor", "no servers yet", '{\n    "a": 1\n}'],
  ["cursor", "nothing but a comment", "// Soon\n"],
  ["cursor", "nothing", ""],
  ["codex", "comments and scattered keys", TOML],
  ["codex", "a byte-order mark and CRLF", BOM + crlf(TOML)],
  ["codex", "an inline table", 'mcp_servers = { other = { command = "x" } } # kept\n'],
  ["codex", "dotted keys and no last line end", 'mcp_servers.other.command = "x"'],
  ["goose", "comments and wide indents", YAML],
  ["goose", "a byte-order mark and CRLF", BOM + crlf(YAML)],
  ["goose", "no extensions yet", "GOOSE_MODEL: x # kept"],
  ["goose", "an empty key", "extensions:\nlast: 1\n"],
  ["goose", "a flow table", "extensions: {other: {enabled: true}}\n"],
];

for (const [host, trait, original] of FILES) {
  test(`a ${host} file with ${trait} keeps every byte`, async () => {
    const home = new Home(wallet);
    home.write(host, original);
    await home.connect(host, research);
    const connected = home.read(host);
    assertOnlyAddedTo(original, connected);
    if (original.startsWith(BOM)) assert.doesNotMatch(connected, /(?<!\r)\n/);
    assert.ok(servers(home, host)["purser-research"]);
    await home.connect(host, research);
    assert.equal(home.read(host), connected, "a second connect changes nothing");
    await home.undo(host, research);
    assert.equal(home.read(host), original);

    // The first is no longer the last change, so it is found by its name.
    await home.connect(host, research);
    await home.connect(host, errands);
    const { "purser-research": _, ...rest } = servers(home, host);
    await home.undo(host, research);
    assert.deepEqual(servers(home, host), rest);
    await home.undo(host, errands);
    assertOnlyAddedTo(original, home.read(host));
    assert.doesNotMatch(home.read(host), /purser/);
  });
}

test("a file that cannot be used is left alone, with the reason", async () => {
  for (const [host, content, message] of [
    ["cursor", '{\n"a": 1 "b": 2}', /not valid JSON.*line 2/],
    ["cursor", "[]", /top level is not a table/],
    ["cursor", '{"mcpServers": []}', /`mcpServers` is not a table/],
    ["cursor", Buffer.from(`${BOM}{}`, "utf16le"), /not UTF-8/],
    ["cursor", "[".repeat(100_000), /not valid JSON/],
    ["codex", "a = 1\n[broken", /not valid TOML.*line 2/],
    ["goose", "a: [1\nb: 2", /not valid YAML/],
  ]) {
    const home = new Home(wallet);
    home.write(host, content);
    assertHas(await home.refusedConnect(host, research), { message });
    assert.deepEqual(fs.readFileSync(home.path(host)), Buffer.from(content));
  }
  const home = new Home(wallet);
  home.write("cursor", "{}");
  fs.chmodSync(home.path("cursor"), 0o444);
  assertHas(await home.refusedConnect("cursor", research), { message: /read-only/ });
  assert.deepEqual(fs.readdirSync(home.path(".cursor")), ["mcp.json"]);
  assertHas(await home.refusedConnect("emacs", research), { message: /claude-code.*opencode/ });
});

test("a link stays a link, and the file behind it is replaced in one step", async () => {
  const home = new Home(wallet);
  home.write("dotfiles/.git/HEAD", "");
  home.write("dotfiles/claude.json", "{}");
  fs.symlinkSync("dotfiles/claude.json", home.path("claude-code"));
  const reader = fs.openSync(home.path("claude-code"));
  const { notes } = await home.connect("claude-code", research);
  assert.ok(fs.lstatSync(home.path("claude-code")).isSymbolicLink());
  assert.ok(home.read("dotfiles/claude.json").includes(research.token));
  assert.equal(fs.readFileSync(reader, "utf8"), "{}", "an open reader sees no half-written file");
  assert.match(notes.join(), /Git repository/);
});

test("a preview writes nothing and shows no token; writing takes the passphrase", async () => {
  const home = new Home(wallet);
  const args = ["connect", "codex", "--card", research.card_id];
  const preview = await home.run([...args, "--preview"]);
  assertHas(preview, { written: false, path: home.path("codex"), preview: /purser-research/ });
  assert.ok(!JSON.stringify(preview).includes(research.token));
  assertHas(await home.refusal(args), { code: "passphrase_required" });
  assertHas(await home.refusal(args, "guess"), { code: "wrong_passphrase" });
  assertHas(await home.refusal(args.with(1, "other")), { code: "passphrase_required" });
  assert.deepEqual(fs.readdirSync(home.folder), []);
});

test("namesakes never overwrite each other, nor a server of the owner's", async () => {
  const home = new Home(wallet);
  const mine = { command: "x" };
  home.write("cursor", JSON.stringify({ mcpServers: { "purser-research": mine } }));
  const cards = [research, await issue("Twin"), await issue("twin!"), await issue("研究")];
  const names = [];
  for (const card of cards) names.push((await home.connect("cursor", card)).name);
  const entries = servers(home, "cursor");
  assert.deepEqual(entries["purser-research"], mine);
  for (const [index, name] of names.entries()) {
    assert.match(name, /^purser-[a-z0-9-]+$/);
    assert.equal(entries[name].headers.Authorization, `Bearer ${cards[index].token}`);
  }
});

test("a project file never gets a token", async () => {
  const home = new Home(wallet);
  home.write("project/README", "");
  const project = ["--project", home.path("project")];
  await home.connect("claude-code", research, ...project);
  assert.deepEqual(servers(home, "claude-code", "project/.mcp.json"), {
    "purser-research": { type: "http", url: wallet.mcpUrl },
  });
  assertHas(await home.refusedConnect("claude-desktop", research, ...project), {
    field: "project",
  });
});

test("rotating changes the token in every entry, and nothing else", async () => {
  const [home, card] = [new Home(wallet), await issue("Rotated")];
  const hosts = Object.keys(HOSTS);
  for (const host of hosts) await home.connect(host, card);
  await home.connect("cursor", errands);
  home.write("gemini", home.read("gemini").replace('"httpUrl"', '"timeout": 5, "httpUrl"'));
  const before = hosts.map((host) => home.read(host));
  await wallet.restart();

  const { token, entries } = await home.rotate(card);
  assert.equal(entries.length, hosts.length);
  for (const [index, host] of hosts.entries()) {
    assert.equal(home.read(host), before[index].replace(card.token, token));
  }
  assert.ok(!fs.readFileSync(`${wallet.home}/connections.json`, "utf8").includes(token));
  await home.undo("codex", card);
  assert.ok(!fs.existsSync(home.path("codex")));
});

test("rotating reports a broken file, mends it next time, and respects a removal", async () => {
  const [home, card] = [new Home(wallet), await issue("Unlucky")];
  for (const host of ["cursor", "zed"]) await home.connect(host, card);
  const good = home.read("cursor");
  home.write("cursor", `${good}}`);
  home.write("zed", "{}");
  const { entries } = await home.rotate(card);
  assert.equal(entries.length, 1);
  assertHas(entries[0], { host: "cursor", problem: /not valid JSON/ });
  assert.equal(home.read("zed"), "{}");

  home.write("cursor", good);
  const { token } = await home.rotate(card);
  assert.equal(home.read("cursor"), good.replace(card.token, token));
});

test("an entry that the owner renamed is still rotated and taken out", async () => {
  const [home, card] = [new Home(wallet), await issue("Renamed")];
  const rename = (from, to) => home.write("cursor", home.read("cursor").replace(from, to));
  await home.connect("cursor", card);
  await home.connect("cursor", errands);
  rename("purser-renamed", "pocket");
  const { token } = await home.rotate(card);
  assert.equal(servers(home, "cursor").pocket.headers.Authorization, `Bearer ${token}`);
  rename("pocket", "purse");
  await home.undo("cursor", card);
  assert.deepEqual(Object.keys(servers(home, "cursor")), ["purser-errands"]);
});

test("connecting again names the owner's fields that it would drop", async () => {
  const home = new Home(wallet);
  await home.connect("windsurf", research);
  assert.deepEqual((await home.connect("windsurf", research, "--stdio")).notes, []);
  const limited = home.read("windsurf").replace('"args"', '"disabledTools": ["pay"], "args"');
  home.write("windsurf", limited);
  const { notes } = await home.connect("windsurf", research, "--preview");
  assert.match(notes.join(), /loses `disabledTools`\.$/);
});

test("the skill comes with the first entry and goes with the last; the owner's stays", async () => {
  const home = new Home(wallet);
  const skill = ".claude/skills/purser/SKILL.md";
  const cards = [await issue("One"), await issue("Two")];
  for (const card of cards) await home.connect("claude-code", card);
  await home.undo("claude-code", cards[0]);
  assertHas(yaml.parse(home.read(skill).split("---")[1]), { name: "purser", description: /402/ });
  await home.undo("claude-code", cards[1]);
  assert.ok(!fs.existsSync(home.path(skill)));

  home.write(skill, "Mine");
  assert.match((await home.connect("claude-code", cards[0])).notes.join(), /not Purser's own/);
  await home.undo("claude-code", cards[0]);
  assert.equal(home.read(skill), "Mine");
});

test("the list finds installed hosts where the terminal's environment has them", async () => {
  const home = new Home(wallet);
  home.write("zed", "{}");
  home.write("elsewhere/config.toml", "");
  home.env.CODEX_HOME = home.path("elsewhere");
  const installed = (await home.run(["connect"])).filter((host) => host.installed);
  assert.deepEqual(
    installed.map(({ host }) => host),
    ["codex", "zed"],
  );
  assertHas(await home.connect("codex", research), { path: home.path("elsewhere/config.toml") });
});

test("deep links decode to entries that reach the card", async (t) => {
  const recipes = await wallet.run(["connect", "other", "--card", research.card_id], PASSPHRASE);
  const query = (title) => new URL(recipes.find((recipe) => recipe.title === title).line);
  const packed = (title) => JSON.parse(atob(query(title).searchParams.get("config")));
  const vscode = JSON.parse(decodeURIComponent(query("VS Code").search.slice(1)));
  for (const entry of [packed("Cursor"), packed("LM Studio"), vscode]) {
    assert.equal(await cardBehind(t, entry), research.card_id);
  }
  assert.equal(query("Goose").searchParams.get("url"), research.card_url);
});

test("a revoked card is not connected, and can still be taken out", async () => {
  const [home, card] = [new Home(wallet), await issue("Ended")];
  await home.connect("cursor", card);
  await wallet.run(["card", "revoke", card.card_id]);
  assertHas(await home.refusedConnect("zed", card), { code: "card_revoked" });
  await home.undo("cursor", card);
  assert.ok(!fs.existsSync(home.path("cursor")));
});

test("a card shows which client used it last, also after a restart", async () => {
  const { card_id, token } = await issue("Used");
  assertHas(await wallet.show(card_id), { last_used: null });
  await (await connect(token)).card();
  const { last_used } = await wallet.show(card_id);
  assert.equal(last_used.client, CLIENT_INFO.name);
  assert.ok(last_used.at >= (await wallet.show(card_id)).created_at);
  await wallet.stop("SIGTERM");
  await wallet.start();
  assertHas((await wallet.show(card_id)).last_used, { client: CLIENT_INFO.name });
});

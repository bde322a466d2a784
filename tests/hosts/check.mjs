// Each host's own command reads what `purser connect` wrote. scripts/check-hosts runs this with no
// network but loopback.
import assert from "node:assert/strict";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { Home } from "../support/home.mjs";
import { openInBrowser } from "../support/oauth.mjs";
import { launch } from "../support/process.mjs";
import { until } from "../support/wait.mjs";
import { PASSPHRASE, weekly } from "../support/wallet.mjs";
import { startWorld } from "../support/world.mjs";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this by scripts/check-hosts");

const PLATFORM = `linux-${process.arch}`;
/** Each host's program, how it says that a server works, and how it lists its skills. */
const COMMANDS = {
  "claude-code": { program: `@anthropic-ai/claude-code-${PLATFORM}/claude`, works: "Connected" },
  codex: { program: ".bin/codex", works: "enabled", skills: "debug prompt-input" },
  gemini: { program: ".bin/gemini", works: "Connected", skills: "skills list" },
  opencode: {
    program: `opencode-${PLATFORM}/bin/opencode`,
    works: "connected",
    skills: "debug skill",
  },
};
const ONE_LINERS = { "claude-code": "Claude Code", codex: "Codex", gemini: "Gemini CLI" };

const { wallet } = await startWorld({ after });

/** Starts the host's command in `home`, with nothing of the caller's environment. */
function startHost(host, home, commandLine) {
  const program = fileURLToPath(new URL(`node_modules/${COMMANDS[host].program}`, import.meta.url));
  const env = [
    `PATH=${process.env.PATH}`,
    `HOME=${home.folder}`,
    "GEMINI_CLI_TRUST_WORKSPACE=true",
  ];
  const script = `cd "$HOME" && exec timeout 40 "$0" ${commandLine} </dev/null 2>&1`;
  const { child, printed } = launch("env", ["-i", ...env, "sh", "-c", script, program]);
  const ended = once(child, "close").then(([exitCode]) => {
    assert.equal(exitCode, 0, printed.stdout);
    return stripVTControlCharacters(printed.stdout);
  });
  return { printed, ended };
}

const runHost = (...args) => startHost(...args).ended;

async function assertWorks(host, home, card) {
  const name = `purser-${card.name.toLowerCase().replace(" ", "-")}`;
  assert.match(
    await runHost(host, home, "mcp list"),
    new RegExp(`${name}\\b.* ${COMMANDS[host].works}`),
  );
  // Codex lists its servers without starting them, but starts them to build a prompt.
  if (host === "codex") await runHost(host, home, COMMANDS.codex.skills);
  assert.ok((await wallet.show(card.card_id)).last_used);
}

for (const [host, { skills }] of Object.entries(COMMANDS)) {
  test(`${host} reads its entries, by HTTP and by the bridge`, async () => {
    const home = new Home(wallet);
    for (const flags of [[], ["--stdio"]]) {
      const card = await wallet.issue(weekly("1"));
      await home.connect(host, card, ...flags);
      await assertWorks(host, home, card);
    }
    if (skills) assert.match(await runHost(host, home, skills), /purser\/SKILL\.md/);
  });
}

for (const [host, title] of Object.entries(ONE_LINERS)) {
  test(`${host} takes its one-liner`, async () => {
    const [home, card] = [new Home(wallet), await wallet.issue(weekly("1"))];
    const recipes = await wallet.run(["connect", "other", "--card", card.card_id], PASSPHRASE);
    const { line } = recipes.find((recipe) => recipe.title === title);
    await runHost(host, home, line.replace(/^\w+ /, ""));
    await assertWorks(host, home, card);
  });
}

test("codex signs in by OAuth", async () => {
  const [home, card] = [new Home(wallet), await wallet.issue(weekly("1"))];
  const { name } = await home.connect("codex", card, "--oauth");
  // Its metadata document is on the internet, so it registers instead.
  const login = startHost("codex", home, `mcp login ${name} --oauth-client-registration dcr`);
  const [url] = await until("its link", () =>
    /http:\S+authorize\S+(?=\s)/.exec(login.printed.stdout),
  );
  const { requestId, waitUrl } = await openInBrowser(url);
  await wallet.run(["oauth", "allow", requestId, "--card", card.card_id], PASSPHRASE);
  await fetch(waitUrl);
  await login.ended;
  await assertWorks("codex", home, card);
});

// Cards drafted from plain language and presets, and the address book.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { assertHas } from "./support/agent.mjs";
import { newAddress, USDC } from "./support/chain.mjs";
import { listen, sendJson } from "./support/http.mjs";
import { EXAMPLE, EXAMPLE_ANSWER, NEXT_YEAR, startModel } from "./support/model.mjs";
import { withSecret } from "./support/visa.mjs";
import { PASSPHRASE, weekly } from "./support/wallet.mjs";
import { startWorld } from "./support/world.mjs";

const AAVE_POOL = "0xA238Dd80C259a72e81d7e4664a9801593F98d1c5";
const WETH = "0x4200000000000000000000000000000000000006";

const world = await startWorld({ after });
const { wallet } = world;
const model = await startModel({ after });
const alice = newAddress();

const useModel = (...more) =>
  wallet.run(["model", "set", model.url, "--model", "tiny", "--key", ...more], withSecret("k3y"));

function draft(text, answer) {
  model.answer = answer;
  return wallet.run(["card", "draft", text]);
}

function refusal(answer) {
  model.answer = answer;
  return wallet.refusal(["card", "draft", EXAMPLE]);
}

function assertNotes({ notes }, kind, ...patterns) {
  const texts = notes.filter((note) => note.kind === kind).map(({ text }) => text);
  assert.equal(texts.length, patterns.length, JSON.stringify(notes));
  for (const [index, pattern] of patterns.entries()) assert.match(texts[index], pattern);
}

test("with no model, text is off and every preset can be issued", async () => {
  assertHas(await refusal(EXAMPLE_ANSWER), { message: /off until you choose a model/ });
  for (const preset of ["research-agent", "subscription", "single-purchase", "swap"]) {
    const { terms } = await wallet.run(["card", "draft", "--preset", preset]);
    const { card_id } = await wallet.run(
      ["card", "draft", "--preset", preset, "--issue"],
      PASSPHRASE,
    );
    assertHas((await wallet.show(card_id)).terms, { pay: terms.pay, maxUses: terms.maxUses });
  }
  assert.deepEqual(model.requests, []);
});

test("the address book's names show in terms, requests and the ledger", async () => {
  assertHas(await wallet.refusal(["contact", "add", "Alice", alice]), {
    code: "passphrase_required",
  });
  assert.deepEqual(await wallet.run(["contact", "add", "Alice", alice], PASSPHRASE), [
    { name: "Alice", address: alice },
  ]);
  for (const name of ["alice", newAddress(), "two\nlines"]) {
    assertHas(await wallet.refusal(["contact", "add", name, newAddress()], PASSPHRASE), {
      field: "name",
    });
  }
  const { id, agent } = await world.issue(weekly("5", { merchants: [alice] }));
  assert.ok(
    (await wallet.show(id)).lines.some(({ text }) => text === `Pays only Alice (${alice})`),
  );
  await agent.pay(alice, "6", { wait_seconds: 0 });
  assertHas((await wallet.approvals())[0], { to: alice, to_name: "Alice" });
  assertHas((await wallet.ledger(id))[0], { to: alice, to_name: "Alice" });

  await wallet.run(["contact", "add", "Bob", newAddress()], PASSPHRASE);
  assert.equal((await wallet.run(["contact", "remove", "bob"])).length, 1);
});

test("a description becomes terms, and nothing is issued", async () => {
  assert.deepEqual(await useModel(), {
    model_url: model.url,
    model_name: "tiny",
    has_explorer: false,
  });
  const cards = await wallet.run(["card", "list"]);
  const drafted = await draft(EXAMPLE, EXAMPLE_ANSWER);
  const expiry = new Date(NEXT_YEAR, 6, 1).getTime() / 1000;
  assertHas(drafted, {
    name: "research agent",
    terms: weekly("25.00", { perTxMax: "2.00", hosts: ["exa.ai"], expiry }),
  });
  assertNotes(drafted, "assumed", /stops as 1 July/);
  assert.equal(drafted.notes.length, 1);
  assert.equal((await wallet.run(["card", "list"])).length, cards.length);

  const { path, headers, body } = model.requests.at(-1);
  assert.deepEqual(
    [path, headers.authorization, body.model],
    ["/v1/chat/completions", "Bearer k3y", "tiny"],
  );
  assert.doesNotMatch(JSON.stringify(body), /Alice|0x/);
});

test("thinking aloud, a code fence, bare numbers and a refused schema are all borne", async () => {
  const json = JSON.stringify({ ...EXAMPLE_ANSWER, budget: 25, payees: "exa.ai" });
  const drafted = await draft(EXAMPLE, (response, { body }) =>
    body.response_format
      ? sendJson(response, { error: "no schemas" }, 400)
      : `<think>{hm}</think>Here:\n\`\`\`json\n${json}\n\`\`\``,
  );
  assertHas(drafted.terms, { ...weekly("25.00"), hosts: ["exa.ai"] });
});

test("addresses come from the address book, the text and the registry", async () => {
  const pasted = newAddress();
  const payees = ["alice", pasted.toLowerCase()];
  const paying = await draft(`10 in all to Alice or ${pasted}.`, {
    name: "Rent",
    total: "10",
    payees,
  });
  assert.deepEqual(paying.terms.merchants, [alice, pasted]);
  assertNotes(paying, "source", /from your address book/, /from your text/);

  const answer = {
    name: "Lender",
    contracts: ["Aave"],
    tokens: ["USDC", "WETH"],
    max_each: "5",
    uses: "3",
  };
  const lending = await draft("lend USDC or WETH on Aave, 5 at most, 3 times", answer);
  assertHas(lending.terms.contract, {
    targets: [AAVE_POOL],
    tokens: [USDC, WETH],
    perTradeMax: "5.00",
  });
  await wallet.issue(lending.terms);

  const swapping = await draft("swap up to 5", {
    name: "Swaps",
    contracts: ["Uniswap"],
    max_each: "5",
  });
  assertHas(swapping.terms.contract, { swap: true });
  assertNotes(swapping, "unresolved", /maxUses/);
});

test("what is unresolved, assumed or dropped is shown, and never widens the card", async () => {
  const drafted = await draft("25 a month for Carol and alexa.ai, 3 at most, weekdays only", {
    name: "Helper",
    budget: "250",
    period: "month",
    payees: ["Carol", "exa.ai", "Alice"],
    other: ["weekdays only"],
    chainOnly: true,
  });
  assertHas(drafted.terms, { merchants: [], hosts: undefined, chainOnly: undefined });
  assertNotes(
    drafted,
    "unresolved",
    /"exa.ai" is not a site in your text/,
    /"Carol" is not in/,
    /named "Alice"/,
  );
  assertNotes(drafted, "dropped", /chainOnly/, /weekdays/, /"alexa.ai"/, /"25"/, /"3"/);
  assertNotes(
    drafted,
    "assumed",
    /"250", a figure that is not/,
    /month is 30 days/,
    /expires in 30 days/,
  );
  assertNotes(await draft("a card", { name: "Card" }), "unresolved", /no budget/);
});

test("a lone period, part of a use and a flag in words are not lost in silence", async () => {
  const drafted = await draft("25 a week, 2.5 times, never ask, no sub-cards", {
    name: "Helper",
    total: "25",
    period: "week",
    uses: "2.5",
    never_ask: "True",
    no_subcards: "yes",
  });
  assertHas(drafted.terms, { maxUses: 2, overLimit: "refuse", subcards: false });
  assertNotes(drafted, "dropped", /period, .+, has no budget/);
  assertNotes(drafted, "assumed", /rounded down/, /pay anyone/, /expires in 30 days/);
});

test("a contract that the text does not call for is dropped, and a month's name is a date", async () => {
  const drafted = await draft(EXAMPLE, {
    ...EXAMPLE_ANSWER,
    contracts: ["Uniswap", "Aave"],
    until: "July",
  });
  assertHas(drafted.terms, { contract: undefined });
  assertNotes(drafted, "dropped", /named "Uniswap"/, /named "Aave"/);
  assertNotes(drafted, "assumed", /stops as 1 July/);
});

test("an invented address, bad JSON, an error and a time-out each give a clear message", async () => {
  const cases = [
    [{ ...EXAMPLE_ANSWER, payees: [newAddress()] }, /address 0x\w{40}, which you did not write/],
    [{ ...EXAMPLE_ANSWER, contracts: [USDC] }, /which you did not write/],
    ['{"name": "cut', /not valid JSON/],
    [{ budget: { amount: 25 } }, /`budget` is not plain text/],
    [{ hello: 1 }, /none of the fields/],
    ["x".repeat(300_000), /longer than 256 KiB/],
    [(response) => sendJson(response, { error: "bad k3y" }, 401), /refuses the key\. Nothing/],
    [(response) => sendJson(response, { error: "k3y is barred" }, 403), /403.*"… is barred"/],
    [
      (response) => sendJson(response, { error: { message: "no such model" } }, 404),
      /404.*no such model/,
    ],
  ];
  for (const [answer, message] of cases) assertHas(await refusal(answer), { message });
  await useModel("--timeout", "1");
  assertHas(await refusal(() => undefined), { message: /did not answer within 1 second/ });
  await useModel();
});

test("with a key, a contract is labelled from the block explorer", async (t) => {
  const [verified, unverified] = [newAddress(), newAddress()];
  const explorer = await listen(t, (request, response) => {
    const query = new URL(request.url, explorer.url).searchParams;
    const isRight = query.get("apikey") === "scan" && query.get("chainid") === "31337";
    const ContractName = query.get("address") === verified ? "StakingPool" : "";
    sendJson(response, { result: isRight ? [{ ContractName }] : "Invalid API Key" });
  });
  const text = `call stake(uint256) on ${verified} and ${unverified}`;
  const answer = { name: "Staker", contracts: [verified, unverified], methods: ["stake(uint256)"] };
  assertNotes(await draft(text, answer), "source", /your text/, /your text/);

  await wallet.run(["explorer", "set", "--url", explorer.url], withSecret("scan"));
  const labelled = await draft(text, answer);
  assertHas(labelled.terms.contract, {
    targets: [verified, unverified],
    selectors: ["stake(uint256)"],
  });
  assertNotes(labelled, "source", /your text/, /your text/, /calls it "StakingPool"/);
  assertNotes(labelled, "unresolved", /no verified source/);
});

test("the presets name their endpoints, and drafting can be turned off", async () => {
  const venice = await wallet.run(["model", "set", "venice"], withSecret("k3y"));
  assertHas(venice, { model_url: "https://api.venice.ai/api/v1" });
  assertHas(await wallet.run(["model", "set", "ollama"], PASSPHRASE), { model_url: /:11434\/v1$/ });
  assertHas(await wallet.run(["model", "off"]), { model_url: null });
});

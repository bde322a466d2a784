// A scripted OpenAI-compatible server.
import { json } from "node:stream/consumers";
import { listen, sendJson } from "./http.mjs";

export const EXAMPLE =
  "25 dollars a week for the research agent, only exa.ai, at most 2 at a time, until July";
export const NEXT_YEAR = new Date().getFullYear() + 1;
export const EXAMPLE_ANSWER = {
  name: "research agent",
  budget: "25",
  period: "week",
  max_each: "2",
  payees: ["exa.ai"],
  until: `${NEXT_YEAR}-07-01`,
};

/** `answer` is the model's text, an object to give as JSON, or a function that responds itself. */
export async function startModel(scope) {
  const model = { answer: EXAMPLE_ANSWER, requests: [] };
  const server = await listen(scope, async (request, response) => {
    const asked = { path: request.url, headers: request.headers, body: await json(request) };
    model.requests.push(asked);
    const answer =
      typeof model.answer === "function" ? model.answer(response, asked) : model.answer;
    if (answer === undefined) return;
    const content = typeof answer === "string" ? answer : JSON.stringify(answer);
    sendJson(response, { choices: [{ message: { role: "assistant", content } }] });
  });
  return Object.assign(model, { url: `${server.url}/v1` });
}

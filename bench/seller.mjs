// A seller that answers at once: it neither verifies nor settles.
import { newAddress } from "../tests/support/chain.mjs";
import { listen } from "../tests/support/http.mjs";
import { challengeHeaders, offer } from "../tests/support/offer.mjs";
import { WHOLE_PROCESS } from "../tests/support/process.mjs";

const GOODS = "what was paid for";
// One atom, so that the first top-up lasts the whole run.
const PRICE = "0.000001";

const { url, host } = await listen(WHOLE_PROCESS, (request, response) => {
  if (request.headers["payment-signature"]) response.end(GOODS);
  else response.writeHead(402, challenge).end();
});
const challenge = challengeHeaders(url, [offer(PRICE, newAddress())]);
console.log(JSON.stringify({ url, host, goods: GOODS }));

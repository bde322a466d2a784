use futures::future::LocalBoxFuture;
use purser_core::Usdc;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Order, Rail};
use crate::simulation::Checked;
use crate::support::front::CHARGE_VISA;
use crate::support::{Random, World, amount, new_address};

const CENT: Usdc = Usdc::from_atoms(10_000);

/// The issuer's calls and its webhooks both pass through the front, and captures are settled.
pub struct Visa;

impl Rail for Visa {
    fn order(&self, _: &World, random: &mut Random) -> Order {
        let cents = if random.one_in(3) { random.within(100..=300) } else { random.within(1..=20) };
        Order { tool: "fiat_pay", arguments: json!({ "amount": CENT.times(cents) }) }
    }

    fn signing_step(&self) -> &'static str {
        CHARGE_VISA
    }

    fn set_up<'a>(&self, world: &'a World) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {
            let form = format!("url={}stripe/webhook&enabled_events[0]=*", world.front.url);
            let create = world.chain.http.post(api(world, "webhook_endpoints")).body(form);
            let secret = ask(world, create).await["secret"].take();
            let account =
                json!({ "key": key(world), "webhook_secret": secret, "api_url": world.front.url });
            world.run(json!({ "visa": { "set_stripe": account } })).await;
            world.run(json!({ "visa": { "settle_to": new_address() } })).await;
        })
    }

    /// A settlement that failed waits for the owner, who here gives it up.
    fn wind_up<'a>(&self, world: &'a World) -> LocalBoxFuture<'a, ()> {
        Box::pin(async { _ = world.run(json!({ "visa": { "settle_to": null } })).await })
    }

    /// The ledger equals the issuer's captures, and no more than those was settled.
    fn check<'a>(&self, world: &'a World, ledger: &'a [Value]) -> LocalBoxFuture<'a, Checked> {
        Box::pin(async move {
            let list = world.chain.http.get(api(world, "issuing/transactions?limit=100"));
            let mut captured = Vec::new();
            for capture in ask(world, list).await["data"].as_array().expect("a list") {
                let cents = capture["amount"].as_i64().expect("cents").unsigned_abs();
                captured
                    .push((capture["merchant_data"]["network_id"].to_string(), CENT.times(cents)));
            }
            let paid = |kind| {
                ledger.iter().filter(move |row| row["kind"] == kind && row["status"] == "confirmed")
            };
            let entry = |row: &Value| (row["payment_id"].to_string(), amount(&row["amount"]));
            let mut booked: Vec<_> = paid("visa").map(entry).collect();
            booked.sort();
            captured.sort();
            let settled: Usdc = paid("settlement").map(|row| amount(&row["moved"])).sum();
            match booked == captured && settled <= captured.iter().map(|(_, sum)| *sum).sum() {
                true => Ok(()),
                false => Err(format!(
                    "promise 3: the ledger has {booked:?} and settled {settled}; the issuer has {captured:?}"
                )),
            }
        })
    }
}

fn key(world: &World) -> String {
    format!("sk_test_{}", world.account)
}

fn api(world: &World, path: &str) -> String {
    format!("{}/v1/{path}", world.chain.url())
}

async fn ask(world: &World, request: RequestBuilder) -> Value {
    let answer = request.bearer_auth(key(world)).send().await.expect("the issuer's answer");
    answer.json().await.expect("JSON")
}

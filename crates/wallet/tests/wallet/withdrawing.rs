//! The owner's own transfer, among the agents'.

use purser_core::Code;
use serde_json::json;

use crate::support::front::{Fault, Trap};
use crate::support::*;

#[tokio::test]
async fn a_withdrawal_and_a_payment_never_claim_the_same_money() {
    let world = World::start().await;
    let card = world.issue(weekly("10")).await;
    let everything = json!({ "withdraw": { "to": new_address() } });
    let prompt = world.prepare(everything).await.unwrap();
    // The first quote finds the fee, and the second prices what is left after it.
    world.front.set(Trap::always("relayer_estimate", Fault::LateReply));
    let meanwhile = async {
        until("the second quote", async || world.front.sprung() >= 2).await;
        card.pay(new_address(), "1").await
    };
    let (withdrawal, payment) = tokio::join!(world.confirm(&prompt, true), meanwhile);
    match withdrawal {
        Ok(_) => has(&payment, json!({ "code": "insufficient_funds" })),
        Err(refusal) => {
            assert_eq!(refusal.code, Code::InsufficientFunds);
            has(&payment, json!({ "status": "confirmed" }));
        }
    }
}

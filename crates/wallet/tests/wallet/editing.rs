use purser_chain::contracts::{MANAGER, disabledDelegationsCall};
use purser_chain::{Delegation, Execution};
use purser_core::Code;
use serde_json::json;

use crate::support::front::{ANY, Fault, SEND, Trap};
use crate::support::keyring::Keyring;
use crate::support::*;

async fn is_disabled(world: &World, delegation: &Delegation) -> bool {
    world.chain.read(MANAGER, disabledDelegationsCall { hash: delegation.hash() }).await
}

#[tokio::test]
async fn tightening_holds_at_once_offline_and_without_the_passphrase() {
    let world = World::start().await;
    let card = world.issue(weekly("10")).await;
    card.pay(new_address(), "1").await;
    let signed = world.delegation(&card).await;

    world.front.set(Trap::always(ANY, Fault::Down));
    let prompt =
        world.propose_edit(&card, with(weekly("3"), json!({ "perTxMax": "1" }))).await.unwrap();
    has(&prompt, json!({ "passphrase": "none", "signs": [] }));
    has(&prompt["lines"][0], json!({ "enforcer": "app" }));
    has(&world.confirm(&prompt, false).await.unwrap(), json!({ "available": "1.99" }));
    has(&card.start_paying(new_address(), "1.5").await, json!({ "code": "per_tx_exceeded" }));
    assert_eq!(world.delegation(&card).await, signed);
}

#[tokio::test]
async fn widening_signs_for_the_remaining_lifetime_and_keeps_token_usage_anchor_and_children() {
    let world = World::start().await;
    let terms = |period: &str, cap: &str| json!({ "pay": { "period": { "amount": period, "seconds": WEEK }, "lifetime": { "amount": cap } } });
    let card = world.issue(terms("10", "10")).await;
    let child = card.subcard(lifetime("2"), false).await;
    card.pay(new_address(), "3.99").await;
    let (before, old) = (card.card().await, world.delegation(&card).await);
    world.skip(3_600).await;

    let prompt = world.propose_edit(&card, terms("30", "20")).await.unwrap();
    assert_eq!(world.confirm(&prompt, false).await.unwrap_err().code, Code::PassphraseRequired);
    world.confirm(&prompt, true).await.unwrap();
    has(
        &card.card().await,
        json!({ "available": "16.00", "period_resets_at": before["period_resets_at"] }),
    );
    assert_eq!(
        card.card().await["recent_charges"].as_array().unwrap().last(),
        Some(&before["recent_charges"][0])
    );
    until("the old delegation's end", async || is_disabled(&world, &old).await).await;

    let (ring, new) = (Keyring::of(&world), world.delegation(&card).await);
    let take = |amount| Execution::transfer(USDC, new_address(), usdc(amount));
    assert!(ring.can(&world, &new, &take("18")).await);
    assert!(!ring.can(&world, &new, &take("18.000001")).await);
    assert_eq!(world.delegation(&child).await.authority, new.hash());
    has(&child.pay(new_address(), "1").await, json!({ "status": "confirmed" }));
    has(&card.pay(new_address(), "14.98").await, json!({ "status": "confirmed" }));
    world.assert_books().await;
}

#[tokio::test]
async fn a_payment_under_way_still_lands_after_an_edit() {
    let world = World::start().await;
    let card = world.issue(weekly("10")).await;
    let old = world.delegation(&card).await;
    world.front.set(Trap::once(SEND, Fault::Lie(json!("0x01"))));
    let payment = card.start_paying(new_address(), "1").await;
    until("the send", async || world.front.sprung() == 1).await;

    world.confirm(&world.propose_edit(&card, weekly("20")).await.unwrap(), true).await.unwrap();
    world.front.replay(1).await;
    has(
        &card.outcome(&payment).await,
        json!({ "status": "confirmed", "remaining_this_period": "18.99" }),
    );
    until("the old delegation's end", async || is_disabled(&world, &old).await).await;
}

#[tokio::test]
async fn an_edit_cannot_lift_a_subcard_above_its_parent_or_overwrite_a_newer_edit() {
    let world = World::start().await;
    let card = world.issue(weekly("10")).await;
    let child = card.subcard(weekly("2"), false).await;
    assert_eq!(
        world.propose_edit(&child, weekly("11")).await.unwrap_err().code,
        Code::ExceedsParentTerms
    );

    let stale = world.propose_edit(&child, weekly("1.5")).await.unwrap();
    world.confirm(&world.propose_edit(&child, weekly("1")).await.unwrap(), false).await.unwrap();
    assert_eq!(world.confirm(&stale, false).await.unwrap_err().code, Code::InvalidRequest);
}

#[tokio::test]
async fn allowing_the_seller_adds_it_to_every_list_that_left_it_out() {
    let (world, seller) = (World::start().await, new_address());
    let card = world.issue(with(weekly("10"), json!({ "merchants": [new_address()] }))).await;
    let child = card.subcard(json!({}), false).await;
    let request = child.start_paying(seller, "1").await;
    world.click(&request, true).await.unwrap();
    has(&child.outcome(&request).await, json!({ "status": "confirmed" }));
    has(&child.pay(seller, "2").await, json!({ "status": "confirmed", "approved_by": null }));
    has(&child.start_paying(new_address(), "1").await, json!({ "code": "merchant_not_allowed" }));
}

#[tokio::test]
async fn a_click_cannot_add_a_payee_that_the_chain_would_refuse() {
    let (world, seller) = (World::start().await, new_address());
    let card = world.issue(with(weekly("10"), json!({ "chainOnly": true, "merchants": [] }))).await;
    let request = card.start_paying(seller, "1").await;
    assert_eq!(world.click(&request, true).await.unwrap_err().code, Code::InvalidRequest);
    world.click(&request, false).await.unwrap();
    has(&card.outcome(&request).await, json!({ "status": "confirmed" }));
    has(&card.card().await["terms"], json!({ "merchants": [] }));
}

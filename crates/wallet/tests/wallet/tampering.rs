//! A rewritten database cannot change what the owner key signs.

use purser_chain::{Delegation, Key, Rule};
use purser_core::Code;
use serde_json::{Value, json};

use crate::support::keyring::Keyring;
use crate::support::*;

fn rewrite(world: &World, sql: &str) {
    assert!(world.database().execute(sql, ()).unwrap() > 0, "{sql} changed nothing");
}

async fn assert_signs_nothing(world: &World, prompt: &Value) {
    let before = Keyring::of(world).delegations;
    assert_eq!(world.confirm(prompt, true).await.unwrap_err().code, Code::Tampered);
    assert_eq!(Keyring::of(world).delegations, before);
}

fn issue() -> Value {
    json!({ "issue_card": { "name": "Next", "terms": weekly("1") } })
}

#[tokio::test]
async fn a_request_that_is_rewritten_behind_an_open_prompt_is_not_paid() {
    let (world, thief) = (World::start().await, new_address());
    let card = world.issue(weekly("10")).await;
    let changes = ["amount = 90000000".to_owned(), format!("payee = x'{thief:x}'")];
    for change in changes {
        let request = card.start_paying(new_address(), "30").await;
        let approve =
            json!({ "approve": { "payment_id": request["payment_id"], "allow_seller": false } });
        let prompt = world.prepare(approve).await.unwrap();
        rewrite(&world, &format!("UPDATE payments SET {change} WHERE state = 'awaiting_approval'"));
        let before = Keyring::of(&world).delegations;
        assert!(world.confirm(&prompt, true).await.is_err(), "{change}");
        assert_eq!(Keyring::of(&world).delegations, before);
    }
}

#[tokio::test]
async fn an_edit_signs_the_caps_that_the_prompt_showed() {
    let world = World::start().await;
    let card = world.issue(lifetime("10")).await;
    card.pay(new_address(), "3.99").await;
    let prompt = world.propose_edit(&card, lifetime("20")).await.unwrap();
    assert!(prompt["signs"].to_string().contains("at most 18.00 USDC in all"));
    rewrite(&world, "UPDATE tallies SET spent = 0");
    world.confirm(&prompt, true).await.unwrap();
    let rules = world.delegation(&card).await.rules().unwrap();
    assert!(rules.contains(&Rule::InTotal { token: USDC, amount: usdc("18") }));
}

#[tokio::test]
async fn a_raised_allowance_is_not_signed_with_the_next_card() {
    let world = World::start().await;
    world.issue(weekly("10")).await;
    rewrite(
        &world,
        "UPDATE settings SET value = json_set(value, '$.daily_cap', '900') WHERE name = 'allowance'",
    );
    assert_signs_nothing(&world, &world.prepare(issue()).await.unwrap()).await;
}

#[tokio::test]
async fn an_edit_is_never_signed_over_to_a_planted_key() {
    let world = World::start().await;
    let card = world.issue(weekly("10")).await;
    let (ring, planted) = (Keyring::of(&world), Key::random());
    let forged = Delegation { delegate: planted.address(), ..world.delegation(&card).await };
    rewrite(&world, "INSERT INTO tallies (id) VALUES (900)");
    let copy = "INSERT INTO grants (id, network, role, card, state, delegation, hash, sealed_key, signed_terms)
                SELECT 900, network, role, card, 'dead', ?, hash, ?, signed_terms FROM grants WHERE card IS NOT NULL";
    world.database().execute(copy, (json!(forged).to_string(), ring.seal(&planted))).unwrap();
    assert_signs_nothing(&world, &world.propose_edit(&card, weekly("20")).await.unwrap()).await;
}

#[tokio::test]
async fn a_hidden_delegation_is_noticed_at_the_next_unsealing_and_a_reset_ends_it() {
    for hiding in [
        "DELETE FROM grants WHERE card IS NOT NULL",
        "UPDATE grants SET state = 'dead' WHERE card IS NOT NULL",
        "DELETE FROM settings WHERE name = 'manifest'",
    ] {
        let world = World::start().await;
        let root = world.delegation(&world.issue(weekly("10")).await).await;
        let ring = Keyring::of(&world);
        rewrite(&world, hiding);
        assert_signs_nothing(&world, &world.prepare(issue()).await.unwrap()).await;

        world.sign(json!("reset")).await.unwrap();
        world.sign(issue()).await.unwrap();
        let transfer = purser_chain::Execution::transfer(USDC, new_address(), usdc("1"));
        assert!(!ring.can(&world, &root, &transfer).await, "{hiding}");
    }
}

#[tokio::test]
async fn the_owner_key_does_not_open_for_another_account() {
    let world = World::start().await;
    let other = new_address();
    rewrite(
        &world,
        &format!(
            "UPDATE settings SET value = json_set(value, '$.account', '{other}') WHERE name = 'identity'"
        ),
    );
    world.restart().await;
    assert!(world.sign(issue()).await.is_err());
    assert!(Keyring::of(&world).delegations.is_empty());
}

//! `/seller`.

use std::io::Cursor;

use alloy::primitives::Address;
use alloy::signers::local::PrivateKeySigner;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Response;
use serde_json::{Value, json};

use crate::signing::{Card, authorized_payload};
use crate::world::{ONE_USDC, World, assert_says};

fn header(response: &Response, name: &str) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(&response.headers()[name]).unwrap()).unwrap()
}

fn address(field: &Value) -> Address {
    field.as_str().unwrap().parse().unwrap()
}

async fn offer(world: &World, path: &str) -> Value {
    let response = world.http.get(world.url(path)).send().await.unwrap();
    assert_eq!(response.status(), 402);
    header(&response, "payment-required")["accepts"][0].clone()
}

async fn present(world: &World, path: &str, header: &str, payment: &Value) -> Response {
    let request = world.http.get(world.url(path));
    request.header(header, BASE64_STANDARD.encode(payment.to_string())).send().await.unwrap()
}

fn payment(key: &PrivateKeySigner, offer: &Value) -> Value {
    let price = offer["amount"].as_str().unwrap().parse().unwrap();
    json!({ "x402Version": 2, "accepted": offer, "payload": authorized_payload(key, address(&offer["payTo"]), price, 60) })
}

async fn buy(world: &World, key: &PrivateKeySigner, path: &str) -> Response {
    let response =
        present(world, path, "payment-signature", &payment(key, &offer(world, path).await)).await;
    assert_eq!(response.status(), 200);
    assert_eq!(header(&response, "payment-response")["success"], true);
    response
}

#[tokio::test]
async fn the_index_the_catalogue_and_the_challenges_agree() {
    let world = World::new().await;
    let index = world.get("/seller").await;
    let catalogue = world.get("/facilitator/discovery/resources").await;
    let prices = [
        ("/seller/report", "0.01", "10000"),
        ("/seller/audit", "5.00", "5000000"),
        ("/seller/delegated", "0.02", "20000"),
        ("/seller/ping", "0.001", "1000"),
        ("/seller/chart.png", "0.005", "5000"),
    ];
    for (place, (path, usdc, atoms)) in prices.into_iter().enumerate() {
        let offer = offer(&world, path).await;
        assert_eq!(offer["amount"], atoms);
        assert_eq!(index["products"][place]["url"], world.url(path));
        assert_eq!(index["products"][place]["price"], usdc);
        assert_eq!(catalogue["items"][place]["accepts"], json!([offer]));
    }
}

#[tokio::test]
async fn the_goods_describe_the_live_chain() {
    let world = World::new().await;
    let key = world.funded_key().await;
    assert_eq!(
        buy(&world, &key, "/seller/ping").await.json::<Value>().await.unwrap()["pong"],
        true
    );
    let report: Value = buy(&world, &key, "/seller/report").await.json().await.unwrap();
    assert_eq!(report["usdc_supply"], "100.00");
    assert_eq!(report["buyer"]["balance"], "99.999");
    assert_eq!(report["latest_transfers"][0]["amount"], "0.001");
    let audit: Value = buy(&world, &key, "/seller/audit").await.json().await.unwrap();
    assert_eq!(audit["recent"]["volume"], "0.011");
    assert_eq!(audit["findings"]["signed_authorizations_used"], 2);

    let chart = buy(&world, &key, "/seller/chart.png").await;
    assert_eq!(chart.headers()["content-type"], "image/png");
    let mut image =
        png::Decoder::new(Cursor::new(chart.bytes().await.unwrap())).read_info().unwrap();
    let mut pixels = vec![0; image.output_buffer_size().unwrap()];
    image.next_frame(&mut pixels).unwrap();
    assert!(pixels.contains(&3), "the buyer's bars are drawn");
    assert_eq!(world.usdc(key.address()).await, 95 * ONE_USDC - 16_000);
}

#[tokio::test]
async fn a_version_1_client_pays_from_the_body() {
    let world = World::new().await;
    let key = world.funded_key().await;
    let offer = &world.get("/seller/report").await["accepts"][0];
    assert_eq!(
        (&offer["network"], &offer["maxAmountRequired"]),
        (&json!("sandbox"), &json!("10000"))
    );
    let payload = authorized_payload(&key, address(&offer["payTo"]), 10_000, 60);
    let payment =
        json!({ "x402Version": 1, "scheme": "exact", "network": "sandbox", "payload": payload });
    let response = present(&world, "/seller/report", "x-payment", &payment).await;
    assert_eq!(response.status(), 200);
    assert_eq!(header(&response, "x-payment-response")["network"], "sandbox");
    assert_eq!(world.usdc(address(&offer["payTo"])).await, 10_000);
}

#[tokio::test]
async fn the_delegated_statement_takes_only_a_delegation() {
    let world = World::new().await;
    let card = Card::issue(world.funded_key().await, ONE_USDC);
    world.final_status(&world.relay(card.first_payment(0)).await).await;
    let offer = offer(&world, "/seller/delegated").await;
    let mut payment = payment(&card.owner, &offer);
    assert_eq!(
        present(&world, "/seller/delegated", "payment-signature", &payment).await.status(),
        402
    );

    let redeemer = address(&offer["extra"]["facilitatorAddresses"][0]);
    payment["payload"] = card.delegated_payload(address(&offer["payTo"]), 20_000, redeemer);
    let response = present(&world, "/seller/delegated", "payment-signature", &payment).await;
    assert_eq!(response.json::<Value>().await.unwrap()["balance"], "99.99");
    assert_eq!(world.usdc(address(&offer["payTo"])).await, 20_000);
}

#[tokio::test]
async fn a_cheap_spent_or_garbled_payment_buys_nothing() {
    let world = World::new().await;
    let payment = payment(&world.funded_key().await, &offer(&world, "/seller/ping").await);
    let present = |path| present(&world, path, "payment-signature", &payment);
    assert_says(
        &header(&present("/seller/audit").await, "payment-required")["error"],
        "No matching",
    );
    assert_eq!(present("/seller/ping").await.status(), 200);
    assert_says(
        &header(&present("/seller/ping").await, "payment-required")["error"],
        "nonce_already_used",
    );

    let garbled = world.http.get(world.url("/seller/ping")).header("payment-signature", "%%%");
    assert_eq!(garbled.send().await.unwrap().status(), 400);
}

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use purser_x402::Method;
use serde_json::json;

use crate::fixtures::*;

#[test]
fn both_versions_reduce_to_one_offer_and_the_header_comes_first() {
    let both = response(402, &[("payment-required", &encode(&v2(json!({}))))], v1().to_string());
    let broken_header = response(402, &[("payment-required", "%%%")], v1().to_string());
    for (answer, atoms, header) in [
        (in_header(&v2(json!({}))), 10_000, "payment-signature"),
        (in_body(&v2(json!({}))), 10_000, "payment-signature"),
        (both, 10_000, "payment-signature"),
        (in_body(&v1()), 20_000, "x-payment"),
        (in_header(&v1()), 20_000, "x-payment"),
        (in_body(&with(v1(), json!({ "x402Version": null }))), 20_000, "x-payment"),
        (broken_header, 20_000, "x-payment"),
    ] {
        let offer = only_offer(read(&answer));
        assert_eq!((offer.network.as_str(), offer.amount.atoms()), ("base", atoms));
        assert_eq!(offer.to.to_string(), PAYEE);
        assert_eq!(pay(&offer).name(), header);
    }
}

#[test]
fn a_bad_offer_does_not_hide_the_good_one_beside_it() {
    let solana = item(json!({ "network": "solana:5eykt4Us", "asset": "EPjF", "payTo": 7 }));
    let challenge = read(&in_header(&v2(json!({ "accepts": [solana, 3, item(json!({}))] }))));
    assert_eq!(
        challenge.skipped,
        [
            "x402 offer 1: network \"solana:5eykt4Us\" is not one that this card pays on",
            "x402 offer 2: it is not a JSON object",
        ]
    );
    assert_eq!(challenge.seller_error.as_deref(), Some("Payment required"));
    assert_eq!(challenge.offers.len(), 1);
}

#[test]
fn network_aliases_match_and_nothing_else_does() {
    for alias in
        [json!("base"), json!(" Base "), json!("BASE_MAINNET"), json!("EIP155:8453"), json!(8453)]
    {
        assert_eq!(only_offer(read_item(json!({ "network": alias }))).network, "base");
    }
    for alias in ["sandbox", "eip155:31337"] {
        assert_eq!(only_offer(read_item(json!({ "network": alias }))).network, "sandbox");
    }
    for other in [
        json!("base-sepolia"),
        json!("eip155:84532"),
        json!("eip155:*"),
        json!("tron:8453"),
        json!(null),
    ] {
        assert_skipped(&read_item(json!({ "network": other })), "network");
    }
}

#[test]
fn loose_spelling_is_tolerated() {
    for changes in [
        json!({ "amount": 10000 }),
        json!({ "amount": null, "maxAmountRequired": "10000" }),
        json!({ "maxAmountRequired": 10000 }),
        json!({ "scheme": "EXACT", "asset": USDC.to_lowercase(), "payTo": PAYEE.to_lowercase() }),
        json!({ "extra": null, "maxTimeoutSeconds": null }),
        json!({ "extra": { "name": "USDC", "version": 2, "verifyingContract": USDC } }),
        json!({ "extra": { "assetTransferMethod": "EIP-3009", "paymentFlow": "upfront" } }),
    ] {
        let offer = only_offer(read_item(changes));
        assert_eq!((offer.amount.atoms(), offer.method), (10_000, Method::Eip3009));
    }
    let snake = json!({ "x402_version": "1", "accepts": {
        "scheme": "exact", "network": "base", "max_amount_required": "5", "asset": USDC, "pay_to": PAYEE,
    }});
    assert_eq!(only_offer(read(&in_body(&snake))).amount.atoms(), 5);
}

#[test]
fn every_encoding_of_the_header_is_read() {
    let text = v2(json!({ "error": "???>>>???>>> é" })).to_string();
    for header in [
        STANDARD.encode(&text),
        STANDARD_NO_PAD.encode(&text),
        URL_SAFE_NO_PAD.encode(&text),
        STANDARD.encode(format!("\u{feff}{text}")),
        text.clone(),
    ] {
        only_offer(read(&response(402, &[("payment-required", &header)], "")));
    }
    only_offer(read(&response(402, &[], format!("\u{feff}{text}"))));
}

#[test]
fn what_cannot_be_paid_exactly_is_skipped_with_its_reason() {
    for (changes, reason) in [
        (json!({ "asset": "0x4200000000000000000000000000000000000006" }), "is not USDC"),
        (json!({ "asset": "USDC" }), "is not USDC"),
        (json!({ "asset": null }), "is not USDC"),
        (json!({ "amount": "0.01" }), "amount"),
        (json!({ "amount": 0.01 }), "amount"),
        (json!({ "amount": "1e4" }), "amount"),
        (json!({ "amount": "0x10" }), "amount"),
        (json!({ "amount": "+5" }), "amount"),
        (json!({ "amount": -5 }), "amount"),
        (json!({ "amount": "0" }), "zero"),
        (json!({ "amount": null }), "amount"),
        (json!({ "amount": u64::MAX }), "amount"),
        (json!({ "amount": "18446744073709551617" }), "amount"),
        (json!({ "maxAmountRequired": "1" }), "two prices"),
        (json!({ "payTo": format!("0x{}", "0".repeat(40)) }), "zero address"),
        (json!({ "payTo": USDC }), "token's own contract"),
        (json!({ "payTo": PAYEE.replace("Bc", "bC") }), "checksum"),
        (json!({ "payTo": "seller.eth" }), "not an address"),
        (json!({ "scheme": "upto" }), "Permit2"),
        (json!({ "scheme": "batch-settlement" }), "scheme"),
        (json!({ "extra": { "assetTransferMethod": "permit2" } }), "Permit2"),
        (json!({ "extra": { "assetTransferMethod": 1 } }), "transfer method"),
        (json!({ "extra": { "paymentFlow": "later" } }), "payment flow"),
        (json!({ "extra": { "name": "GatewayWalletBatched" } }), "Gateway"),
        (json!({ "extra": { "verifyingContract": PAYEE } }), "signing domain"),
        (json!({ "extra": { "name": "Wrapped Ether" } }), "signing domain"),
        (json!({ "extra": { "chainId": 1 } }), "signing domain"),
        (json!({ "extra": { "version": "1" } }), "signing domain"),
        (
            json!({ "extra": { "assetTransferMethod": "erc7710", "facilitatorAddresses": ["x"] } }),
            "facilitators",
        ),
    ] {
        assert_skipped(&read_item(changes), reason);
    }
    assert_skipped(&read(&in_header(&v2(json!({ "x402Version": 3 })))), "version \"3\"");
}

#[test]
fn only_a_402_is_a_challenge_and_an_empty_one_says_so() {
    assert!(read(&response(200, &[], v1().to_string())).offers.is_empty());
    let challenge = read(&response(402, &[], "Upgrade\nyour plan"));
    assert_skipped(&challenge, "no x402 or MPP offer");
    assert_eq!(challenge.seller_error.as_deref(), Some("Upgrade your plan"));
}

#[test]
fn offers_that_serve_before_settling_come_first() {
    let upfront = item(json!({ "amount": "1", "extra": { "paymentFlow": "upfront" } }));
    let challenge = read(&in_header(&v2(json!({ "accepts": [upfront, item(json!({}))] }))));
    let amounts: Vec<u64> = challenge.offers.iter().map(|offer| offer.amount.atoms()).collect();
    assert_eq!(amounts, [10_000, 1]);
}

#[test]
fn a_signature_outlives_a_slow_clock_but_never_ten_minutes() {
    for (wish, life) in [
        (json!(5), 120),
        (json!("200"), 200),
        (json!(null), 300),
        (json!(-1), 300),
        (json!(604_800), 600),
        (json!(u64::MAX), 600),
    ] {
        let offer = only_offer(read_item(json!({ "maxTimeoutSeconds": wish })));
        assert_eq!(offer.deadline(NOW), NOW + life);
    }
}

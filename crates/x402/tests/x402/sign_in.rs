use alloy::primitives::Signature;
use purser_x402::Credentials;
use serde_json::{Value, json};

use crate::fixtures::*;

pub fn extension(changes: Value, chain: &str) -> Value {
    let info = json!({
        "domain": "seller.example", "uri": "https://seller.example/report", "version": "1",
        "nonce": "abcdef123456", "issuedAt": "2027-01-15T08:00:00.000Z",
    });
    let chains = json!([{ "chainId": "solana:1", "type": "ed25519" }, { "chainId": chain, "type": "eip191" }]);
    json!({ "sign-in-with-x": { "info": with(info, changes), "supportedChains": chains } })
}

fn sign_in(changes: Value, chain: &str) -> Option<Credentials> {
    read(&in_header(&v2(json!({ "extensions": extension(changes, chain) })))).sign_in(&key(), NOW)
}

#[test]
fn the_signed_text_is_eip_4361() {
    let full = json!({
        "statement": "Welcome back", "expirationTime": "2027-01-15T08:05:00Z", "requestId": "r1",
        "resources": ["https://seller.example/report"],
    });
    let tail = "\nExpiration Time: 2027-01-15T08:05:00Z\nRequest ID: r1\nResources:\n\
                - https://seller.example/report";
    let address = key().address();
    for (changes, statement, tail) in [(json!({}), "", ""), (full, "Welcome back\n", tail)] {
        let sent = sign_in(changes, "eip155:8453").unwrap();
        assert_eq!(sent.name(), "sign-in-with-x");
        let proof = decode(&sent);
        assert_eq!(proof["address"], address.to_string());
        assert_eq!(proof["chainId"], "eip155:8453");
        let message = format!(
            "seller.example wants you to sign in with your Ethereum account:\n{address}\n\n\
             {statement}\nURI: https://seller.example/report\nVersion: 1\nChain ID: 8453\n\
             Nonce: abcdef123456\nIssued At: 2027-01-15T08:00:00.000Z{tail}"
        );
        let signature: Signature = proof["signature"].as_str().unwrap().parse().unwrap();
        assert_eq!(signature.recover_address_from_msg(message).unwrap(), address);
    }
}

#[test]
fn nothing_is_signed_for_another_origin_or_chain_or_with_injected_lines() {
    assert_eq!(sign_in(json!({}), "eip155:1"), None);
    for changes in [
        json!({ "domain": "bank.example" }),
        json!({ "domain": "seller.example:8443" }),
        json!({ "uri": "https://bank.example/" }),
        json!({ "uri": "http://seller.example/" }),
        json!({ "uri": "https://seller.example/\nNonce: 1" }),
        json!({ "statement": "Hi\n\nURI: https://bank.example" }),
        json!({ "nonce": "abcdef12\rx" }),
        json!({ "requestId": "a\u{2028}b" }),
        json!({ "resources": ["a\n- b"] }),
        json!({ "version": "1\nx" }),
        json!({ "issuedAt": "2027-01-15T08:00:00Z\n" }),
        json!({ "expirationTime": "2027-01-15T07:59:00Z" }),
        json!({ "statement": "x".repeat(5_000) }),
    ] {
        assert_eq!(sign_in(changes.clone(), "eip155:8453"), None, "{changes}");
    }
}

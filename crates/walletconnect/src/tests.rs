//! Known answers from the official library, a session's rules, and seeded fuzzing of every parser.

use alloy_primitives::{Address, hex};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use purser_core::DAY_SECS;
use serde_json::{Value, json};

use crate::key::{ExchangeKey, MAX_ENVELOPE_CHARS, SharedKey};
use crate::relay::frame::Frame;
use crate::*;

const NOW: u64 = 1_800_000_000;
const ACCOUNT: Address = Address::repeat_byte(0xaa);
const OTHER: Address = Address::repeat_byte(0xbb);
const SIGN: Method = Method::SignTypedData;
const PROPOSER: Metadata = Metadata { name: "", description: "", url: "", icons: &[] };

fn key() -> SharedKey {
    ExchangeKey::new(&[1; 32]).agree(&ExchangeKey::new(&[2; 32]).public_hex()).unwrap()
}

fn namespaces(account: Address) -> Value {
    json!({ "eip155": { "accounts": [format!("eip155:8453:{account}")], "methods": [SIGN.name()] } })
}

fn settlement() -> Value {
    json!({ "namespaces": namespaces(ACCOUNT), "expiry": NOW + 7 * DAY_SECS })
}

fn session() -> Session {
    Session::settle(key(), &settlement(), NOW).unwrap()
}

fn sealed(key: &SharedKey, body: &Value) -> String {
    key.seal(body.to_string().as_bytes())
}

fn opened(key: &SharedKey, publication: &Publication) -> Value {
    serde_json::from_slice(&key.open(&publication.message).unwrap()).unwrap()
}

fn call(session: &mut Session, id: u64, method: &str, params: Value) -> Received {
    session.receive(&sealed(&key(), &json!({ "id": id, "method": method, "params": params })), NOW)
}

/// A pairing, with the key that its URI gives away and the proposal's id.
fn scanned() -> (Pairing, SharedKey, Value) {
    let (pairing, proposal) = Pairing::propose(PROPOSER, &[8453], NOW);
    let uri = pairing.uri();
    let digits = &uri.expose().split_once("symKey=").unwrap().1[..64];
    let key = SharedKey(hex::decode_to_array(digits).unwrap().into());
    let proposal = opened(&key, &proposal);
    (pairing, key, proposal)
}

#[test]
fn keys_and_envelopes_equal_the_official_librarys() {
    let plaintext = br#"{"id":1,"jsonrpc":"2.0","result":true}"#;
    let envelope = "AAMDAwMDAwMDAwMDAyGMuOUygiLaFc5uzyIRO0dwSuZ1JtDzElzSzUQxsil/42XwJgn0tfprWGqylxQAgpUuAnItog==";
    let topic = "7ea0d8e3085cce12bf0ce3d9f6e832632dce2a10232d8b950c3ff9fee3fd9732";
    assert_eq!(key().topic().to_string(), topic);
    assert_eq!(key().seal_with([3; 12], plaintext), envelope);
    assert_eq!(key().open(envelope).unwrap(), plaintext);

    let token = ClientKey([4; 32].into()).token("wss://relay", NOW);
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap();
    let claims: Value = serde_json::from_slice(&claims).unwrap();
    assert_eq!(claims["iss"], "did:key:z6Mkt6316e2PN3mZdB6N9CrzomJYUd1s5yBZi1XYHmwT9TUP");
}

#[test]
fn an_oversized_envelope_is_not_opened() {
    assert_eq!(key().open(&key().seal(&vec![b' '; MAX_ENVELOPE_CHARS])), None);
}

#[test]
fn a_key_that_makes_the_secret_zero_ends_the_pairing() {
    let (mut pairing, key, proposal) = scanned();
    let answer =
        json!({ "id": proposal["id"], "result": { "responderPublicKey": "00".repeat(32) } });
    let progress = pairing.receive(&sealed(&key, &answer), NOW);
    assert!(matches!(progress, Some(Progress::Failed(PairingError::BadKey, None))));
}

#[test]
fn only_the_first_wallet_to_answer_is_heard() {
    let (mut pairing, key, proposal) = scanned();
    let mut answer = |seed| {
        let result = json!({ "responderPublicKey": ExchangeKey::new(&[seed; 32]).public_hex() });
        pairing.receive(&sealed(&key, &json!({ "id": proposal["id"], "result": result })), NOW)
    };
    assert!(matches!(answer(1), Some(Progress::Subscribe(_))));
    assert!(answer(2).is_none());
}

#[test]
fn a_request_is_checked_against_the_grant() {
    let session = session();
    assert_eq!(session.check(ACCOUNT, 8453, SIGN), Ok(()));
    assert_eq!(session.check(OTHER, 8453, SIGN), Err(Lack::Account));
    assert_eq!(session.check(ACCOUNT, 1, SIGN), Err(Lack::Chain));
    let send = Method::SendTransaction;
    assert_eq!(session.check(ACCOUNT, 8453, send), Err(Lack::Method(send)));
}

#[test]
fn an_older_update_does_not_undo_a_newer_one() {
    let mut session = session();
    call(&mut session, 20, "wc_sessionUpdate", json!({ "namespaces": namespaces(OTHER) }));
    let late =
        call(&mut session, 10, "wc_sessionUpdate", json!({ "namespaces": namespaces(ACCOUNT) }));
    assert_eq!((late.event, session.account_on(8453)), (None, Some(OTHER)));
}

#[test]
fn an_echoed_request_gets_no_answer_that_could_pass_for_the_wallets() {
    let mut session = session();
    let request = session.request(RequestId::next(), 8453, (SIGN, json!([])), 0);
    let Received { event, reply } = session.receive(&request.message, NOW);
    assert!(event.is_none() && reply.is_none());
}

#[test]
fn an_extension_counts_only_once_it_is_granted() {
    let (mut session, later) = (session(), NOW + 2 * DAY_SECS);
    assert_eq!(session.extension_due_at(), NOW + DAY_SECS);
    let extension = session.extend(later);
    let id = opened(&key(), &extension)["id"].clone();
    session.receive(&extension.message, later);
    session.receive(&sealed(&key(), &json!({ "id": id, "error": {} })), later);
    assert_eq!(session.expires_at, NOW + 7 * DAY_SECS);
    assert_eq!(session.extension_due_at(), later + DAY_SECS);
    session.receive(&sealed(&key(), &json!({ "id": id, "result": true })), later);
    assert_eq!(session.expires_at, later + 7 * DAY_SECS);
}

#[test]
fn only_a_private_relay_address_is_taken() {
    for url in ["ws://example.com", "https://example.com", "wss://a:b@example.com", "wss://x?y", ""]
    {
        assert_eq!(Endpoint::new(url, "abc"), Err(EndpointError::Url), "{url}");
    }
    assert_eq!(Endpoint::new(Endpoint::REOWN_URL, "a&b"), Err(EndpointError::ProjectId));
    assert_eq!(Endpoint::new(" ws://127.0.0.1:1/ ", "abc").unwrap().url(), "ws://127.0.0.1:1");
}

/// JSON made of the protocol's own words, so that it gets past the first checks.
fn protocol_json() -> impl Strategy<Value = Value> {
    let field = "id|method|params|result|error|code|message|data|namespaces|eip155|eip155:1|accounts|\
                 methods|event|name|expiry|controller|metadata|responderPublicKey";
    let word = "accountsChanged|irn_subscription|eth_sendTransaction|(eip155:[0-9]{0,22}:)?0x[0-9a-f]{39,41}|\
                [0-9a-f]{64}|[0-9]{1,21}|\\PC{0,9}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        prop_oneof![Just(0), Just(u64::MAX), any::<u64>()].prop_map(Value::from),
        word.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((field, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_is_neither_an_envelope_nor_a_frame(bytes: Vec<u8>, text: String) {
        prop_assert_eq!(key().open(&text), None);
        prop_assert_eq!(key().open(&BASE64_STANDARD.encode([&[0][..], &bytes].concat())), None);
        prop_assert!(Frame::read(&bytes).is_none());
        prop_assert!(session().receive(&key().seal(&bytes), NOW).event.is_none());
    }

    #[test]
    fn a_damaged_envelope_does_not_open(at: prop::sample::Index, flip in 1..=u8::MAX, cut: bool) {
        let mut bytes = BASE64_STANDARD.decode(key().seal(b"{}")).unwrap();
        let at = at.index(bytes.len());
        if cut { bytes.truncate(at) } else { bytes[at] ^= flip }
        prop_assert_eq!(key().open(&BASE64_STANDARD.encode(bytes)), None);
    }

    #[test]
    fn no_message_panics_or_stretches_a_session(
        method in "wc_session(Settle|Update|Extend|Event|Delete|Ping|Request|Other)",
        json in protocol_json(),
    ) {
        let shaped = json!({
            "namespaces": { "eip155": { "accounts": json, "methods": json } },
            "event": { "name": "accountsChanged", "data": json },
            "expiry": json,
        });
        let mut session = session();
        for (id, params) in [(1, &json), (2, &shaped)] {
            let reply = call(&mut session, id, &method, params.clone()).reply;
            prop_assert!(reply.is_none_or(|reply| opened(&key(), &reply)["id"] == id));
            let settled = Session::settle(key(), params, NOW);
            prop_assert!(settled.is_none_or(|settled| settled.expires_at <= NOW + 7 * DAY_SECS));
        }
        session.receive(&sealed(&key(), &json), NOW);
        prop_assert_eq!(session.expires_at, NOW + 7 * DAY_SECS);

        let push = json!({ "id": 1, "method": "irn_subscription", "params": { "data": { "message": json } } });
        prop_assert_eq!(Frame::read(push.to_string().as_bytes()).is_some(), json.is_string());
        Frame::read(json.to_string().as_bytes());

        let (mut pairing, key, proposal) = scanned();
        let answer = sealed(&key, &json!({ "id": proposal["id"], "result": json }));
        prop_assert!(!matches!(pairing.receive(&answer, NOW), Some(Progress::Settled(..))));
    }
}

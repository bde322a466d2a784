//! Checks that an event is Stripe's, and reads it.

use alloy_primitives::hex;
use hmac::{Hmac, KeyInit, Mac};
use purser_core::{Secret, UnixTime};
use serde::Deserialize;
use serde_json::Value;
use sha2::Sha256;

use crate::{Authorization, Transaction};

const TOLERANCE_SECS: u64 = 300;

/// What a wallet subscribes to.
pub const EVENTS: [&str; 4] = [
    "issuing_authorization.request",
    "issuing_authorization.created",
    "issuing_authorization.updated",
    "issuing_transaction.created",
];

#[derive(Debug)]
pub enum Event {
    /// Stripe waits two seconds for the answer. An increment repeats the authorization's id.
    Request {
        event_id: String,
        authorization: Authorization,
    },
    Authorization(Authorization),
    Transaction(Transaction),
    Other,
}

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("The Stripe-Signature header is missing, or does not match the webhook secret.")]
    Signature,
    #[error("The signature's time is more than five minutes from this machine's clock.")]
    Stale,
    #[error(
        "This event is from live mode. Purser's Visa is simulated, and takes test events only."
    )]
    Live,
    #[error("This is not a Stripe event: {0}.")]
    Malformed(#[from] serde_json::Error),
}

/// `now` is the machine's time.
pub fn read(secret: &Secret, header: &str, body: &[u8], now: UnixTime) -> Result<Event, Rejection> {
    #[derive(Deserialize)]
    struct Envelope {
        id: String,
        #[serde(rename = "type")]
        kind: String,
        #[serde(default)]
        livemode: bool,
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        object: Value,
    }

    if signed_at(secret, header, body).ok_or(Rejection::Signature)?.abs_diff(now) > TOLERANCE_SECS {
        return Err(Rejection::Stale);
    }
    let Envelope { id, kind, livemode, data: Data { object } } = serde_json::from_slice(body)?;
    if livemode {
        return Err(Rejection::Live);
    }
    Ok(match kind.split_once('.') {
        Some(("issuing_authorization", "request")) => {
            Event::Request { event_id: id, authorization: serde_json::from_value(object)? }
        }
        Some(("issuing_authorization", _)) => Event::Authorization(serde_json::from_value(object)?),
        Some(("issuing_transaction", _)) => Event::Transaction(serde_json::from_value(object)?),
        _ => Event::Other,
    })
}

/// `None` unless a signature matches. There are several while a secret is being rolled.
fn signed_at(secret: &Secret, header: &str, body: &[u8]) -> Option<UnixTime> {
    let values =
        |scheme| header.split(',').filter_map(move |part| part.trim().strip_prefix(scheme));
    let time = values("t=").next()?;
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()).ok()?;
    let mac = mac.chain_update(time).chain_update(".").chain_update(body);
    let mut signatures = values("v1=").filter_map(|digits| hex::decode(digits).ok());
    signatures.find(|signature| mac.clone().verify_slice(signature).is_ok())?;
    time.parse().ok()
}

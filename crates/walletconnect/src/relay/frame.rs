//! The relay's own JSON-RPC.

use serde_json::{Value, json};

use crate::message::number;
use crate::{Rejection, RequestId};

pub(crate) enum Frame {
    /// A message from a mailbox. `id` goes back unchanged in the acknowledgement.
    Push {
        id: Value,
        envelope: String,
    },
    Answer {
        id: RequestId,
        refusal: Option<String>,
    },
}

impl Frame {
    pub fn read(text: &[u8]) -> Option<Self> {
        let frame: Value = serde_json::from_slice(text).ok()?;
        let id = frame.get("id")?;
        if let Some(method) = frame.get("method") {
            let envelope = frame["params"]["data"]["message"].as_str()?;
            return (method == "irn_subscription")
                .then(|| Self::Push { id: id.clone(), envelope: envelope.to_owned() });
        }
        let refusal = frame.get("error").filter(|error| !error.is_null()).map(|error| {
            Rejection::read(error).reason.unwrap_or_else(|| "it gave no reason".to_owned())
        });
        Some(Self::Answer { id: RequestId(number(id)?), refusal })
    }
}

pub(super) fn call(id: RequestId, method: &str, params: &Value) -> String {
    json!({ "id": id, "jsonrpc": "2.0", "method": method, "params": params }).to_string()
}

pub(super) fn acknowledgement(id: &Value) -> String {
    json!({ "id": id, "jsonrpc": "2.0", "result": true }).to_string()
}

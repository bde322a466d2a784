//! A tool call that asks for nothing but its result. rmcp spends three tasks on each request, which
//! is a third of a cheap call, so these go straight to the handler. All else is left to rmcp.

use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::response::{IntoResponse, Json, Response};
use purser_wallet::CardHandle;
use rmcp::model::{
    CallToolRequestMethod, JsonObject, JsonRpcError, JsonRpcResponse, JsonRpcVersion2_0,
    ProtocolVersion, RequestId,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::handler::{Caller, Handler};
use crate::http::user_agent;

pub(crate) struct PlainCall {
    id: RequestId,
    name: String,
    arguments: JsonObject,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    #[serde(rename = "method")]
    _method: CallToolRequestMethod,
    id: RequestId,
    params: JsonObject,
}

impl PlainCall {
    pub fn read(request: &Parts, body: &[u8]) -> Option<Self> {
        let all = |name: &str| request.headers.get_all(name).into_iter();
        let is = |name: &str, value: &str| all(name).eq([value]);
        let has_handshake = |version: &ProtocolVersion| {
            *version < ProtocolVersion::V_2026_07_28 && is("mcp-protocol-version", version.as_str())
        };
        let is_usual = request.method == Method::POST
            && is(header::CONTENT_TYPE.as_str(), "application/json")
            && is(header::ACCEPT.as_str(), "application/json, text/event-stream")
            && ProtocolVersion::KNOWN_VERSIONS.iter().rev().any(has_handshake);
        // Serde would take an array for a struct.
        let Message { id, mut params, .. } =
            (is_usual && body.starts_with(b"{")).then(|| serde_json::from_slice(body).ok())??;
        let (Value::String(name), Value::Object(arguments)) =
            (params.remove("name")?, params.remove("arguments").unwrap_or_else(|| json!({})))
        else {
            return None;
        };
        let agrees = |name: &str, value: &str| all(name).next().is_none() || is(name, value);
        // With no `_meta`, it wants no progress and is of a revision with a handshake.
        (params.is_empty() && agrees("mcp-method", "tools/call") && agrees("mcp-name", &name))
            .then_some(Self { id, name, arguments })
    }

    pub async fn answer(self, handler: &Handler, card: &CardHandle, request: &Parts) -> Response {
        let Self { id, name, arguments } = self;
        let caller = Caller { card, user_agent: user_agent(&request.headers), stated_name: None };
        match handler.call(&caller, &id, &name, arguments).await {
            Ok(mut result) => {
                result.result_type = None;
                Json(JsonRpcResponse { jsonrpc: JsonRpcVersion2_0, id, result }).into_response()
            }
            Err(error) => Json(JsonRpcError::new(Some(id), error)).into_response(),
        }
    }
}

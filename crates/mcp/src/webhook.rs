//! The Visa issuer's webhook. Its signature is checked by the wallet, and it takes no card token.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use purser_core::{Code, Refusal};
use purser_wallet::{CardGate, STRIPE_API_VERSION, VISA_WEBHOOK_PATH};
use serde_json::json;

use crate::http::MAX_BODY_BYTES;

pub(crate) fn router(gate: CardGate) -> Router {
    let receive = post(receive).layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    Router::new().route(VISA_WEBHOOK_PATH, receive).with_state(gate)
}

async fn receive(State(gate): State<CardGate>, headers: HeaderMap, body: Bytes) -> Response {
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok());
    match gate.visa_event(signature.unwrap_or_default(), &body).await.map_err(Refusal::from) {
        Ok(answer) => ([("stripe-version", STRIPE_API_VERSION)], Json(answer)).into_response(),
        Err(refusal) => {
            let status = match refusal.code {
                Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
                _ => StatusCode::BAD_REQUEST,
            };
            (status, Json(json!(refusal))).into_response()
        }
    }
}

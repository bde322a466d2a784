//! The port: who may talk to it, and with which card.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Json, Response};
use axum::routing::any;
use purser_wallet::CardGate;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use crate::callers::Callers;
use crate::handler::Handler;

const MAX_BODY_BYTES: usize = 1024 * 1024;
const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

struct Port {
    gate: CardGate,
    mcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub(crate) fn router(gate: CardGate, rate_limit_per_minute: u32) -> Router {
    // Without sessions, a restart of the app breaks no connection.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        .disable_allowed_hosts();
    let handler = Handler::new(Arc::new(Callers::new(rate_limit_per_minute)));
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config);
    Router::new()
        .route("/mcp", any(by_header))
        .route("/c/{token}/mcp", any(by_path))
        .layer(middleware::from_fn(local_programs_only))
        .with_state(Arc::new(Port { gate, mcp }))
}

/// Browsers send `Origin`, and a page that has rebound its name to loopback sends its own `Host`.
async fn local_programs_only(request: Request, next: Next) -> Response {
    let headers = request.headers();
    if headers.contains_key(header::ORIGIN) {
        return refuse(StatusCode::FORBIDDEN, "Purser takes no requests from web pages.");
    }
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| {
        LOOPBACK_NAMES.iter().any(|name| host.host().eq_ignore_ascii_case(name))
    }) {
        return refuse(StatusCode::FORBIDDEN, "The Host header must be 127.0.0.1.");
    }
    next.run(request).await
}

async fn by_header(State(port): State<Arc<Port>>, request: Request) -> Response {
    let token = bearer_token(request.headers()).unwrap_or_default().to_owned();
    port.serve(&token, request).await
}

async fn by_path(
    State(port): State<Arc<Port>>,
    Path(token): Path<String>,
    request: Request,
) -> Response {
    port.serve(&token, request).await
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

impl Port {
    /// A bad token costs one look-up and is not counted, so a flood of them locks nobody out.
    /// Tokens have 256 bits, which leaves nothing to guess.
    async fn serve(&self, token: &str, mut request: Request) -> Response {
        match self.gate.open(token) {
            Ok(Some(card)) => {
                request.extensions_mut().insert(card);
                self.mcp.handle(request).await.into_response()
            }
            Ok(None) => {
                let message = "This card token is missing, mistyped or rotated. Ask the owner for the card's connection line.";
                ([(header::WWW_AUTHENTICATE, "Bearer")], refuse(StatusCode::UNAUTHORIZED, message))
                    .into_response()
            }
            Err(error) => refuse(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
        }
    }
}

fn refuse(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32000, "message": message } }))).into_response()
}

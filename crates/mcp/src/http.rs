//! The port: who may talk to it, and with which card.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Json, Response};
use axum::routing::any;
use purser_wallet::{CardGate, CardHandle};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use crate::Options;
use crate::callers::Callers;
use crate::handler::Handler;
use crate::oauth::OAuth;
use crate::waiting::Cancellations;

pub const MAX_BODY_BYTES: usize = 1024 * 1024;
pub(crate) const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

struct Port {
    gate: CardGate,
    oauth: Arc<OAuth>,
    cancellations: Cancellations,
    mcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub(crate) fn router(gate: CardGate, port: u16, options: Options) -> Router {
    // Without sessions, a restart of the app breaks no connection.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let cancellations = Cancellations::new();
    let callers = Arc::new(Callers::new(options.rate_limit_per_minute));
    let handler = Handler::new(callers, cancellations.clone());
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config);
    let oauth = OAuth::new(gate.clone(), port, options.client_hosts);
    oauth
        .router()
        .merge(crate::webhook::router(gate.clone()))
        .merge(
            Router::new()
                .route("/mcp", any(by_header))
                .route("/c/{token}/mcp", any(by_path))
                .with_state(Arc::new(Port { gate, oauth, cancellations, mcp })),
        )
        .layer(middleware::from_fn(local_programs_only))
}

/// Browsers send `Origin`, and a page that has rebound its name to loopback sends its own `Host`.
async fn local_programs_only(request: Request, next: Next) -> Response {
    if request.headers().contains_key(header::ORIGIN) {
        return refuse(StatusCode::FORBIDDEN, "Purser takes no requests from web pages.");
    }
    if loopback_name(request.headers()).is_none() {
        return refuse(StatusCode::FORBIDDEN, "The Host header must be 127.0.0.1.");
    }
    next.run(request).await
}

pub(crate) fn loopback_name(headers: &HeaderMap) -> Option<&'static str> {
    let host = Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok()?;
    LOOPBACK_NAMES.into_iter().find(|name| host.host().eq_ignore_ascii_case(name))
}

pub(crate) fn user_agent(headers: &HeaderMap) -> &str {
    headers.get(header::USER_AGENT).and_then(|name| name.to_str().ok()).unwrap_or_default()
}

async fn by_header(State(port): State<Arc<Port>>, request: Request) -> Response {
    match port.gate.open_bearer(bearer_token(request.headers()).unwrap_or_default()).transpose() {
        Some(card) => port.serve(card, request).await,
        None => unauthorized(&port.oauth.challenge(request.headers())),
    }
}

/// Takes no OAuth token, as those never go in a URL.
async fn by_path(
    State(port): State<Arc<Port>>,
    Path(token): Path<String>,
    request: Request,
) -> Response {
    match port.gate.open(&token).transpose() {
        Some(card) => port.serve(card, request).await,
        None => unauthorized("Bearer"),
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

impl Port {
    async fn serve(&self, card: purser_wallet::Result<CardHandle>, request: Request) -> Response {
        let card = match card {
            Ok(card) => card,
            Err(error) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
        };
        let (mut parts, body) = request.into_parts();
        let Ok(body) = axum::body::to_bytes(body, MAX_BODY_BYTES).await else {
            return refuse(StatusCode::PAYLOAD_TOO_LARGE, "A request can be at most 1 MiB.");
        };
        self.cancellations.overhear(&card, user_agent(&parts.headers), &body);
        parts.extensions.insert(card);
        self.mcp.handle(Request::from_parts(parts, Body::from(body))).await.into_response()
    }
}

/// A bad token costs one look-up and is not counted, so a flood of them locks nobody out.
/// Tokens have 256 bits, which leaves nothing to guess.
fn unauthorized(challenge: &str) -> Response {
    let message = "This card's token is missing, mistyped, rotated or expired. Ask the owner to connect the card again, then restart this host.";
    ([(header::WWW_AUTHENTICATE, challenge)], refuse(StatusCode::UNAUTHORIZED, message))
        .into_response()
}

fn refuse(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32000, "message": message } }))).into_response()
}

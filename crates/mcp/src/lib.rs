//! The MCP server. It holds a [`CardGate`] and nothing else of the wallet, so no call through it
//! can approve, unfreeze or widen anything.

mod callers;
mod handler;
mod http;
mod tools;

use std::future::IntoFuture;

use axum::serve::ListenerExt;
use purser_wallet::CardGate;
use tokio::net::TcpListener;

/// Serves until the future is dropped. A `rate_limit_per_minute` of zero sets no limit.
pub async fn serve(
    listener: TcpListener,
    gate: CardGate,
    rate_limit_per_minute: u32,
) -> std::io::Result<()> {
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    axum::serve(listener, http::router(gate, rate_limit_per_minute)).into_future().await
}

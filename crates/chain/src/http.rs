//! The HTTP client settings that every outgoing request shares.

use std::sync::OnceLock;
use std::time::Duration;

use alloy::rpc::client::RpcClient;
use alloy::rpc::json_rpc::{RpcRecv, RpcSend};
use alloy::transports::http::{Http, HttpTransportSettings};
use url::{Host, Url};

use crate::Error;
use crate::error::deepest_cause;

const RPC_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RPC_ANSWER_BYTES: usize = 32 << 20;
/// Alloy reports an answer over the limit only in words.
const TOO_LONG: &str = "response body exceeds";
/// From EIP-1474.
const LIMIT_EXCEEDED: i64 = -32_005;

pub fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("purser/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// `url` with one more segment on its path.
pub fn under(url: &Url, segment: &str) -> Url {
    let mut below = url.clone();
    below.set_path(&format!("{}/{segment}", url.path().trim_end_matches('/')));
    below
}

/// A JSON-RPC service. Its client is made on first use, as that loads the system's certificates.
#[derive(Debug)]
pub(crate) struct Endpoint {
    service: &'static str,
    url: Url,
    client: OnceLock<Result<RpcClient, Error>>,
}

impl Endpoint {
    pub fn new(service: &'static str, url: &Url) -> Self {
        Self { service, url: url.clone(), client: OnceLock::new() }
    }

    pub async fn request<R: RpcRecv>(
        &self,
        method: &'static str,
        params: impl RpcSend,
    ) -> Result<R, Error> {
        let client = self
            .client
            .get_or_init(|| rpc_client(self.service, &self.url))
            .as_ref()
            .map_err(Clone::clone)?;
        // Boxed, or each caller's future would carry room for it.
        let answer = Box::pin(client.request(method, params)).await;
        answer.map_err(|error| match Error::from_rpc(self.service, &error) {
            // Callers ask for fewer blocks after a refusal, and for the same ones after an outage.
            Error::Unreachable { service, cause }
                if method == "eth_getLogs" && cause.contains(TOO_LONG) =>
            {
                Error::Refused { service, code: LIMIT_EXCEEDED, message: cause }
            }
            other => other,
        })
    }
}

/// For a client that talks only to the service at `url`.
pub fn builder_for(url: &Url) -> reqwest::ClientBuilder {
    let mut builder = client_builder();
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates would be most of the wallet's start-up time.
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// The deepest cause. It never holds the URL, which may have a key in it.
pub fn cause(error: reqwest::Error) -> String {
    deepest_cause(&error.without_url())
}

pub async fn body_within(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        if body.len() + chunk.len() > limit {
            return Err(format!("its answer is longer than {} KiB", limit / 1024));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn rpc_client(service: &'static str, url: &Url) -> Result<RpcClient, Error> {
    let client = builder_for(url)
        .timeout(RPC_TIMEOUT)
        .build()
        .map_err(|error| Error::Unreachable { service, cause: error.to_string() })?;
    let settings = HttpTransportSettings::new().with_max_response_size(MAX_RPC_ANSWER_BYTES);
    let transport = Http::with_client(client, url.clone()).with_settings(settings);
    Ok(RpcClient::new(transport, is_loopback(url)))
}

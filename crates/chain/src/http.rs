//! The HTTP client settings that every outgoing request shares.

use std::sync::OnceLock;
use std::time::Duration;

use alloy::rpc::client::RpcClient;
use alloy::rpc::json_rpc::{RpcRecv, RpcSend};
use url::{Host, Url};

use crate::Error;

const RPC_TIMEOUT: Duration = Duration::from_secs(15);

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
        client.request(method, params).await.map_err(|error| Error::from_rpc(self.service, &error))
    }
}

fn rpc_client(service: &'static str, url: &Url) -> Result<RpcClient, Error> {
    let mut builder = client_builder().timeout(RPC_TIMEOUT);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates would be most of the wallet's start-up time.
        builder = builder.tls_certs_only([]);
    }
    let client = builder
        .build()
        .map_err(|error| Error::Unreachable { service, cause: error.to_string() })?;
    Ok(RpcClient::new_http_with_client(client, url.clone()))
}

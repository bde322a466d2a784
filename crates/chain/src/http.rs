//! The HTTP client settings that every outgoing request shares.

use std::time::Duration;

use alloy::rpc::client::RpcClient;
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

pub(crate) fn rpc_client(service: &'static str, url: &Url) -> Result<RpcClient, Error> {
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

use std::time::Duration;

use alloy::primitives::{Address, address};
use url::Url;

/// One chain, with its USDC and the services that reach it.
#[derive(Clone, Debug)]
pub struct Network {
    /// As terms and tools name it.
    pub name: String,
    pub chain_id: u64,
    pub usdc: Address,
    /// The token's EIP-712 name. It is pinned here, because sellers get it wrong.
    pub usdc_name: String,
    pub rpc: Url,
    pub relayer: Url,
    /// How often to look for a payment that a caller is waiting on.
    pub poll_interval: Duration,
}

impl Network {
    pub fn sandbox(sandbox_url: &Url) -> Self {
        let under = |path: &str| {
            let mut url = sandbox_url.clone();
            url.set_path(&format!("{}/{path}", sandbox_url.path().trim_end_matches('/')));
            url
        };
        Self {
            name: "sandbox".to_owned(),
            chain_id: 31_337,
            usdc: address!("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"),
            usdc_name: "USD Coin".to_owned(),
            rpc: under("rpc"),
            relayer: under("relayer"),
            poll_interval: Duration::from_millis(40),
        }
    }

    /// Whether `name` is this network's name or CAIP-2 id.
    pub fn is_called(&self, name: &str) -> bool {
        let name = name.trim();
        name.eq_ignore_ascii_case(&self.name)
            || name.strip_prefix("eip155:").is_some_and(|id| id.parse() == Ok(self.chain_id))
    }
}

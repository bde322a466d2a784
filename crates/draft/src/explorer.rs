//! Labels contracts from a block explorer with Etherscan's API.

use std::time::Duration;

use purser_chain::{Network, http};
use purser_core::drafting::{Explorer, NoteKind};
use purser_core::{Addr, Refusal, Terms};
use serde_json::Value;
use url::Url;

use crate::notes::{Notes, quoted};

const ETHERSCAN: &str = "https://api.etherscan.io/v2/api";
const TIMEOUT: Duration = Duration::from_secs(8);
/// The answer holds the contract's whole source.
const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_LOOKUPS: usize = 16;

pub fn check(explorer: &Explorer) -> Result<(), Refusal> {
    crate::model::check_endpoint(&endpoint(explorer), Some(explorer.key.expose()))
}

/// A label never changes the terms, and neither does a failure to get one.
pub async fn label(explorer: &Explorer, network: &Network, terms: &Terms, notes: &mut Notes) {
    let contracts =
        terms.contract.iter().flat_map(|scope| scope.targets.iter().chain(&scope.tokens));
    let lookups = contracts
        .take(MAX_LOOKUPS)
        .map(|address| async move { (address, contract_name(explorer, network, *address).await) });
    for (address, name) in futures::future::join_all(lookups).await {
        let (kind, finding) = match name {
            Ok(name) if name.is_empty() => {
                (NoteKind::Unresolved, "has no verified source for it".to_owned())
            }
            Ok(name) => {
                (NoteKind::Source, format!("calls it {}, as its author chose", quoted(&name)))
            }
            Err(cause) => (NoteKind::Unresolved, format!("gave no label: {cause}")),
        };
        notes.add(kind, format!("{address}: the block explorer {finding}."));
    }
}

fn endpoint(explorer: &Explorer) -> Url {
    explorer.url.clone().unwrap_or_else(|| ETHERSCAN.parse().expect("the constant is a URL"))
}

async fn contract_name(
    explorer: &Explorer,
    network: &Network,
    address: Addr,
) -> Result<String, String> {
    let url = endpoint(explorer);
    let client = http::builder_for(&url).timeout(TIMEOUT).build().map_err(http::cause)?;
    let query = [
        ("chainid", &*network.chain_id.to_string()),
        ("module", "contract"),
        ("action", "getsourcecode"),
        ("address", &address.to_string()),
        ("apikey", explorer.key.expose()),
    ];
    let response = client.get(url).query(&query).send().await.map_err(http::cause)?;
    let body = http::body_within(response, MAX_ANSWER_BYTES).await?;
    let result = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let result = &result["result"];
    match (result[0]["ContractName"].as_str(), result.as_str()) {
        (Some(name), _) => Ok(name.to_owned()),
        (None, Some(reason)) => Err(quoted(&reason.replace(explorer.key.expose(), "…"))),
        (None, None) => Err("its answer is not in Etherscan's format".to_owned()),
    }
}

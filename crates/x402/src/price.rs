//! The four things that are never guessed: network, asset, payee and amount.
//!
//! An error is the reason for skipping the offer.

use purser_chain::{Address, Network};
use purser_core::{Addr, Usdc};
use serde_json::Value;

use crate::json::{integer, quoted, same_name, string};

/// x402 v1's names and the other spellings in use.
const CHAIN_NAMES: [(u64, &[&str]); 10] = [
    (1, &["ethereum", "ethereum-mainnet", "eth-mainnet"]),
    (10, &["optimism", "optimism-mainnet", "op-mainnet"]),
    (137, &["polygon", "polygon-mainnet", "polygon-pos", "matic"]),
    (8_453, &["base", "base-mainnet"]),
    (42_161, &["arbitrum", "arbitrum-one", "arbitrum-mainnet"]),
    (80_002, &["polygon-amoy", "amoy"]),
    (84_532, &["base-sepolia"]),
    (421_614, &["arbitrum-sepolia"]),
    (11_155_111, &["sepolia", "ethereum-sepolia", "eth-sepolia"]),
    (11_155_420, &["optimism-sepolia", "op-sepolia"]),
];

pub(crate) fn network<'a>(named: &Value, networks: &'a [Network]) -> Result<&'a Network, String> {
    let name = string(named).unwrap_or_default();
    let caip2 = || {
        let (namespace, id) = name.split_once(':')?;
        id.parse().ok().filter(|_| namespace.eq_ignore_ascii_case("eip155"))
    };
    let well_known = || {
        let has_name = |names: &[&str]| names.iter().any(|known| same_name(known, name));
        CHAIN_NAMES.iter().find(|(_, names)| has_name(names)).map(|(id, _)| *id)
    };
    // A well-known name means its chain, whatever a custom network here is called.
    let found = match integer(named).or_else(caip2).or_else(well_known) {
        Some(chain_id) => networks.iter().find(|network| network.chain_id == chain_id),
        None => networks.iter().find(|network| network.is_called(name)),
    };
    found.ok_or_else(|| format!("network {} is not one that this card pays on", quoted(named)))
}

/// In any letter case.
pub(crate) fn address(value: &Value) -> Option<Address> {
    string(value)?.parse().ok()
}

pub(crate) fn check_asset(asset: &Value, network: &Network) -> Result<(), String> {
    if address(asset) == Some(network.usdc) {
        return Ok(());
    }
    Err(format!("asset {} is not USDC's address on {}", quoted(asset), network.name))
}

pub(crate) fn payee(payee: &Value, network: &Network) -> Result<Addr, String> {
    match string(payee).unwrap_or_default().parse::<Addr>() {
        Ok(to) if to.0 == network.usdc => {
            Err("the payee is the token's own contract, where money is lost".to_owned())
        }
        Ok(to) => Ok(to),
        Err(problem) => Err(format!("payee {} {problem}", quoted(payee))),
    }
}

/// "0.01" is refused: it might mean dollars or atoms, which are a million times apart.
pub(crate) fn amount(atoms: &Value) -> Result<Usdc, String> {
    match integer(atoms) {
        Some(0) => Err("the amount is zero".to_owned()),
        Some(atoms) if atoms <= Usdc::MAX.atoms() => Ok(Usdc::from_atoms(atoms)),
        _ => Err(format!(
            "amount {} is not a whole number of USDC millionths within range",
            quoted(atoms)
        )),
    }
}

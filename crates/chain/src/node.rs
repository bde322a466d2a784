//! Reads from an Ethereum node.

use std::sync::atomic::{AtomicUsize, Ordering};

use alloy::eips::eip7702::constants::EIP7702_DELEGATION_DESIGNATOR;
use alloy::primitives::{Address, B256, Bytes, U64, U256};

use alloy::rpc::json_rpc::{RpcRecv, RpcSend};
use alloy::sol_types::SolCall;
use purser_core::{UnixTime, Usdc};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;

pub use alloy::eips::BlockNumberOrTag as BlockTag;

use crate::contracts::{self, MANAGER, enforcer};
use crate::eip3009::usdc_domain;
use crate::http::Endpoint;
use crate::network::USDC_NAMES;
use crate::{Error, Network};

const SERVICE: &str = "chain's node";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Block {
    #[serde(with = "alloy::serde::quantity")]
    pub number: u64,
    pub hash: B256,
    #[serde(with = "alloy::serde::quantity")]
    pub timestamp: UnixTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccountCode {
    None,
    /// MetaMask's stateless delegator.
    Delegator,
    /// Some other wallet's code.
    Other,
}

#[derive(Debug)]
pub struct Node {
    /// Each with whether it has been seen to serve the right chain.
    endpoints: Vec<(Endpoint, OnceCell<()>)>,
    /// The one that answered last, which is asked first.
    preferred: AtomicUsize,
    chain_id: u64,
    pub(crate) usdc: Address,
}

impl Node {
    pub fn new(network: &Network) -> Result<Self, Error> {
        if network.rpcs.is_empty() {
            return Err(Error::WrongChain(format!("{} has no RPC address", network.name)));
        }
        let endpoints =
            network.rpcs.iter().map(|url| (Endpoint::new(SERVICE, url), OnceCell::new())).collect();
        Ok(Self {
            endpoints,
            preferred: AtomicUsize::new(0),
            chain_id: network.chain_id,
            usdc: network.usdc,
        })
    }

    /// Goes on to the next address when one is down, limits its rate or lacks the block.
    pub async fn request<R: RpcRecv>(
        &self,
        method: &'static str,
        params: impl RpcSend,
    ) -> Result<R, Error> {
        let (first, count) = (self.preferred.load(Ordering::Relaxed), self.endpoints.len());
        let mut answer = self.ask(first, method, params.clone()).await;
        for index in (1..count).map(|step| (first + step) % count) {
            if answer.as_ref().err().is_none_or(Error::is_revert) {
                break;
            }
            let other = self.ask(index, method, params.clone()).await;
            if other.as_ref().err().is_none_or(Error::is_revert) {
                self.preferred.store(index, Ordering::Relaxed);
                answer = other;
            }
        }
        answer
    }

    async fn ask<R: RpcRecv>(
        &self,
        index: usize,
        method: &'static str,
        params: impl RpcSend,
    ) -> Result<R, Error> {
        let (endpoint, checked) = &self.endpoints[index];
        let check = || async {
            let served: U64 = endpoint.request("eth_chainId", [(); 0]).await?;
            let wrong = || {
                Error::WrongChain(format!(
                    "its RPC address serves chain {served}, not {}",
                    self.chain_id
                ))
            };
            if served == U64::from(self.chain_id) { Ok(()) } else { Err(wrong()) }
        };
        checked.get_or_try_init(check).await?;
        endpoint.request(method, params).await
    }

    /// Checks that the chain has the contracts and the USDC that Purser relies on. Gives the
    /// network with the EIP-712 name that its token really has.
    pub async fn verify(&self, network: &Network) -> Result<Network, Error> {
        // A caveat whose enforcer has no code would enforce nothing.
        for contract in
            [MANAGER, contracts::STATELESS_DELEGATOR, self.usdc].into_iter().chain(enforcer::ALL)
        {
            if self.request::<Bytes>("eth_getCode", (contract, BlockTag::Latest)).await?.is_empty()
            {
                let what = if contract == self.usdc {
                    "USDC"
                } else {
                    "one of MetaMask's delegation contracts"
                };
                return Err(Error::WrongChain(format!(
                    "it has no code at {contract}, where {what} belongs"
                )));
            }
        }
        let (separator, decimals) = tokio::try_join!(
            self.call(self.usdc, contracts::DOMAIN_SEPARATORCall {}, BlockTag::Latest),
            self.call(self.usdc, contracts::decimalsCall {}, BlockTag::Latest),
        )?;
        let name = USDC_NAMES
            .into_iter()
            .find(|name| decimals == 6 && usdc_domain(network, name).separator() == separator);
        let name = name.ok_or_else(|| {
            Error::WrongChain(format!(
                "the token at {} is not Circle's USDC for this chain",
                self.usdc
            ))
        })?;
        Ok(Network { usdc_name: name.to_owned(), ..network.clone() })
    }

    pub async fn call<C: SolCall>(
        &self,
        to: Address,
        call: C,
        at: BlockTag,
    ) -> Result<C::Return, Error> {
        let request = json!({ "to": to, "data": Bytes::from(call.abi_encode()) });
        let output: Bytes = self.request("eth_call", (request, at)).await?;
        C::abi_decode_returns(&output)
            .map_err(|_| malformed(format!("{to} does not answer {}", C::SIGNATURE)))
    }

    pub async fn block(&self, tag: BlockTag) -> Result<Block, Error> {
        let block: Option<Block> = self.request("eth_getBlockByNumber", (tag, false)).await?;
        block.ok_or_else(|| malformed(format!("it has no block {tag}")))
    }

    pub async fn usdc_balance(&self, holder: Address, at: BlockTag) -> Result<Usdc, Error> {
        self.call(self.usdc, contracts::balanceOfCall { holder }, at).await.map(atoms)
    }

    pub async fn account_code(&self, account: Address, at: BlockTag) -> Result<AccountCode, Error> {
        let code: Bytes = self.request("eth_getCode", (account, at)).await?;
        Ok(match code.strip_prefix(&EIP7702_DELEGATION_DESIGNATOR) {
            _ if code.is_empty() => AccountCode::None,
            Some(implementation) if implementation == contracts::STATELESS_DELEGATOR.as_slice() => {
                AccountCode::Delegator
            }
            _ => AccountCode::Other,
        })
    }

    pub async fn transaction_count(&self, account: Address, at: BlockTag) -> Result<u64, Error> {
        let count: U64 = self.request("eth_getTransactionCount", (account, at)).await?;
        Ok(count.to())
    }

    /// The nonce that cards, the allowance and approvals carry.
    pub async fn card_nonce(&self, account: Address, at: BlockTag) -> Result<u64, Error> {
        self.nonce(MANAGER, account, at).await
    }

    pub async fn guardian_nonce(&self, account: Address, at: BlockTag) -> Result<u64, Error> {
        self.nonce(enforcer::OR_WRAPPER, account, at).await
    }

    pub async fn is_disabled(&self, hash: B256, at: BlockTag) -> Result<bool, Error> {
        self.call(MANAGER, contracts::disabledDelegationsCall { hash }, at).await
    }

    async fn nonce(&self, caller: Address, delegator: Address, at: BlockTag) -> Result<u64, Error> {
        let nonce = self
            .call(enforcer::NONCE, contracts::currentNonceCall { caller, delegator }, at)
            .await?;
        nonce.try_into().map_err(|_| malformed(format!("a nonce of {nonce}")))
    }
}

/// The cap keeps it within SQLite's integers.
pub(crate) fn atoms(amount: U256) -> Usdc {
    Usdc::from_atoms(amount.saturating_to::<u64>().min(i64::MAX.unsigned_abs()))
}

pub(crate) fn malformed(detail: String) -> Error {
    Error::Malformed { service: SERVICE, detail }
}

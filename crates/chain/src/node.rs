//! Reads from an Ethereum node.

use alloy::eips::eip7702::constants::EIP7702_DELEGATION_DESIGNATOR;
use alloy::primitives::{Address, B256, Bytes, U64};
use alloy::rpc::client::RpcClient;
use alloy::rpc::json_rpc::{RpcRecv, RpcSend};
use alloy::sol_types::SolCall;
use purser_core::{UnixTime, Usdc};
use serde::Deserialize;
use serde_json::json;

pub use alloy::eips::BlockNumberOrTag as BlockTag;

use crate::contracts::{self, MANAGER, enforcer};
use crate::{Error, Network, http};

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
    client: RpcClient,
    pub(crate) usdc: Address,
}

impl Node {
    pub fn new(network: &Network) -> Result<Self, Error> {
        Ok(Self { client: http::rpc_client(SERVICE, &network.rpc)?, usdc: network.usdc })
    }

    pub async fn request<R: RpcRecv>(
        &self,
        method: &'static str,
        params: impl RpcSend,
    ) -> Result<R, Error> {
        self.client.request(method, params).await.map_err(|error| Error::from_rpc(SERVICE, &error))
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
        let atoms = self.call(self.usdc, contracts::balanceOfCall { holder }, at).await?;
        // The cap keeps it within SQLite's integers.
        Ok(Usdc::from_atoms(atoms.saturating_to::<u64>().min(i64::MAX.unsigned_abs())))
    }

    pub async fn account_code(&self, account: Address) -> Result<AccountCode, Error> {
        let code: Bytes = self.request("eth_getCode", (account, BlockTag::Latest)).await?;
        Ok(match code.strip_prefix(&EIP7702_DELEGATION_DESIGNATOR) {
            _ if code.is_empty() => AccountCode::None,
            Some(implementation) if implementation == contracts::STATELESS_DELEGATOR.as_slice() => {
                AccountCode::Delegator
            }
            _ => AccountCode::Other,
        })
    }

    pub async fn transaction_count(&self, account: Address) -> Result<u64, Error> {
        let count: U64 =
            self.request("eth_getTransactionCount", (account, BlockTag::Latest)).await?;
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

pub(crate) fn malformed(detail: String) -> Error {
    Error::Malformed { service: SERVICE, detail }
}

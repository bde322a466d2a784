//! `/rpc`: the Ethereum JSON-RPC methods that wallets use.

mod call;
mod control;
pub mod objects;

use std::sync::Arc;

use alloy::eips::{BlockId, BlockNumberOrTag};
use alloy::primitives::{Address, B256, Bytes, U64, U256};
use alloy::rpc::types::{Filter, FilterBlockOption};
use axum::Router;
use serde_json::{Value, json};

use crate::chain::{BASE_FEE_WEI, Chain, ChainError, PRIORITY_FEE_WEI};
use crate::contracts::CHAIN_ID;
use crate::jsonrpc::{self, Answer, Params, RpcError};

const MAX_LOGS: usize = 10_000;
const MAX_FEE_HISTORY_BLOCKS: u64 = 1_024;
const MAX_FEE_PERCENTILES: usize = 100;

pub fn routes(chain: Arc<Chain>) -> Router {
    let control = Arc::new(control::Control::default());
    let dispatch = move |chain: &Chain, method: &str, params: &Params| match method.split_once('_')
    {
        Some(("sandbox" | "anvil" | "evm", _)) => control.dispatch(chain, method, params),
        _ => dispatch(chain, method, params),
    };
    Router::new().route("/rpc", jsonrpc::endpoint(chain, dispatch))
}

fn dispatch(chain: &Chain, method: &str, params: &Params) -> Answer {
    match method {
        "web3_clientVersion" => Ok(json!(concat!("purser-sandbox/", env!("CARGO_PKG_VERSION")))),
        "net_version" => Ok(json!(CHAIN_ID.to_string())),
        "eth_chainId" => Ok(quantity(CHAIN_ID)),
        "eth_syncing" => Ok(json!(false)),
        "eth_accounts" => Ok(json!([])),
        "eth_blockNumber" => Ok(quantity(chain.head()?.number)),
        "eth_gasPrice" => Ok(quantity(BASE_FEE_WEI + PRIORITY_FEE_WEI)),
        "eth_maxPriorityFeePerGas" => Ok(quantity(PRIORITY_FEE_WEI)),
        "eth_feeHistory" => fee_history(chain, params),
        "eth_getBlockByNumber" => {
            block(chain, params.at::<BlockNumberOrTag>(0)?.into(), params.at(1)?)
        }
        "eth_getBlockByHash" => block(chain, params.at::<B256>(0)?.into(), params.at(1)?),
        "eth_getBalance" => chain
            .read(block_at(params, 1)?, |state| Ok(json!(state.account(params.at(0)?)?.balance))),
        "eth_getCode" => {
            chain.read(block_at(params, 1)?, |state| Ok(json!(state.code(params.at(0)?)?)))
        }
        "eth_getStorageAt" => chain.read(block_at(params, 2)?, |state| {
            Ok(json!(B256::from(state.slot(params.at(0)?, params.at::<U256>(1)?)?)))
        }),
        "eth_getTransactionCount" => transaction_count(chain, params.at(0)?, block_at(params, 1)?),
        "eth_call" => call::call(chain, params),
        "eth_estimateGas" => call::estimate_gas(chain, params),
        "eth_sendRawTransaction" => Ok(json!(chain.send_raw(&params.at::<Bytes>(0)?)?)),
        "eth_getTransactionByHash" => transaction(chain, params.at(0)?),
        "eth_getTransactionReceipt" => {
            Ok(json!(chain.store().mined(params.at(0)?)?.as_ref().map(objects::receipt)))
        }
        "eth_getLogs" => logs(chain, &params.at(0)?),
        _ => Err(RpcError::unknown_method(method)),
    }
}

fn quantity(number: u64) -> Value {
    json!(U64::from(number))
}

fn block_at(params: &Params, index: usize) -> Result<BlockId, RpcError> {
    Ok(params.at::<Option<BlockId>>(index)?.unwrap_or(BlockId::latest()))
}

fn block(chain: &Chain, id: BlockId, in_full: Option<bool>) -> Answer {
    let Some(block) = chain.block(id)? else {
        return Ok(Value::Null);
    };
    let mined = chain.store().mined_in(block.number)?;
    Ok(json!(objects::block(&block, mined, in_full.unwrap_or(false))))
}

fn transaction_count(chain: &Chain, address: Address, block: BlockId) -> Answer {
    if block.is_pending() {
        return Ok(quantity(chain.next_nonce(address)?));
    }
    chain.read(block, |state| Ok(quantity(state.account(address)?.nonce)))
}

fn transaction(chain: &Chain, hash: B256) -> Answer {
    if let Some(pending) = chain.pending(hash)? {
        return Ok(json!(objects::transaction(pending, None)));
    }
    let mined = chain.store().mined(hash)?;
    Ok(json!(mined.map(|mined| objects::transaction(mined.transaction, Some(&mined.block)))))
}

fn logs(chain: &Chain, filter: &Filter) -> Answer {
    let blocks = match filter.block_option {
        FilterBlockOption::AtBlockHash(hash) => {
            let block =
                chain.block(hash.into())?.ok_or_else(|| ChainError::refused("unknown block"))?;
            block.number..=block.number
        }
        FilterBlockOption::Range { from_block, to_block } => {
            let from = chain.block_number(from_block.unwrap_or_default())?;
            let to = chain.block_number(to_block.unwrap_or_default())?;
            if from > to {
                return Err(RpcError::invalid_params("fromBlock is after toBlock"));
            }
            let head = chain.head()?.number;
            from.min(head + 1)..=to.min(head)
        }
    };
    let found = chain.store().logs(blocks, MAX_LOGS + 1, |log| {
        filter.matches_address(log.address) && filter.matches_topics(log.topics())
    })?;
    if found.len() > MAX_LOGS {
        return Err(RpcError::new(-32005, format!("query returned more than {MAX_LOGS} results")));
    }
    Ok(json!(found.into_iter().map(objects::log).collect::<Vec<_>>()))
}

fn fee_history(chain: &Chain, params: &Params) -> Answer {
    let newest = chain.block_number(params.at(1)?)?.min(chain.head()?.number);
    let count = params.at::<U64>(0)?.to::<u64>().min(newest + 1).min(MAX_FEE_HISTORY_BLOCKS);
    let percentiles = params.at::<Option<Vec<Value>>>(2)?.unwrap_or_default().len();
    if percentiles > MAX_FEE_PERCENTILES {
        return Err(RpcError::invalid_params(format!("at most {MAX_FEE_PERCENTILES} percentiles")));
    }
    let blocks = count as usize;
    Ok(json!({
        "oldestBlock": quantity(newest + 1 - count),
        "baseFeePerGas": vec![quantity(BASE_FEE_WEI); blocks + 1],
        // Half full is the level at which a base fee stays where it is.
        "gasUsedRatio": vec![0.5; blocks],
        "reward": vec![vec![quantity(PRIORITY_FEE_WEI); percentiles]; blocks],
    }))
}

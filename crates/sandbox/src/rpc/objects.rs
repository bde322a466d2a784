//! Blocks, transactions, receipts and logs in the shape that JSON-RPC gives them.

use alloy::consensus::{self, Receipt, ReceiptEnvelope, Transaction as _};
use alloy::primitives::logs_bloom;
use alloy::rpc::types::{self as rpc, BlockTransactions};

use crate::chain::{BASE_FEE_WEI, BLOCK_GAS_LIMIT, Block, Mined, PlacedLog, Transaction};

pub fn block(block: &Block, mined: Option<Mined>, in_full: bool) -> rpc::Block {
    let inner = consensus::Header {
        number: block.number,
        parent_hash: block.parent_hash,
        mix_hash: block.parent_hash,
        timestamp: block.timestamp,
        gas_limit: BLOCK_GAS_LIMIT,
        gas_used: mined.as_ref().map_or(0, |mined| mined.gas_used),
        logs_bloom: logs_bloom(mined.iter().flat_map(|mined| &mined.logs)),
        base_fee_per_gas: Some(BASE_FEE_WEI),
        ..Default::default()
    };
    let included = mined.into_iter().map(|mined| mined.transaction);
    let transactions = if in_full {
        BlockTransactions::Full(
            included.map(|included| transaction(included, Some(block))).collect(),
        )
    } else {
        BlockTransactions::Hashes(included.map(|included| *included.tx_hash()).collect())
    };
    rpc::Block::new(
        rpc::Header { hash: block.hash, inner, total_difficulty: None, size: None },
        transactions,
    )
}

pub fn transaction(inner: Transaction, block: Option<&Block>) -> rpc::Transaction {
    rpc::Transaction {
        effective_gas_price: Some(inner.effective_gas_price(Some(BASE_FEE_WEI))),
        inner,
        block_hash: block.map(|block| block.hash),
        block_number: block.map(|block| block.number),
        block_timestamp: block.map(|block| block.timestamp),
        transaction_index: block.map(|_| 0),
    }
}

pub fn receipt(mined: &Mined) -> rpc::TransactionReceipt {
    let Mined { block, transaction, gas_used, revert, logs } = mined;
    let transaction_hash = *transaction.tx_hash();
    let logs = (0..)
        .zip(logs)
        .map(|(position, entry)| {
            log(PlacedLog { block: *block, transaction_hash, position, log: entry.clone() })
        })
        .collect();
    let receipt = Receipt { status: revert.is_none().into(), cumulative_gas_used: *gas_used, logs };
    let receipt = consensus::ReceiptWithBloom::new(receipt, logs_bloom(&mined.logs));
    rpc::TransactionReceipt {
        inner: ReceiptEnvelope::from_typed(transaction.tx_type(), receipt),
        transaction_hash,
        transaction_index: Some(0),
        block_hash: Some(block.hash),
        block_number: Some(block.number),
        gas_used: *gas_used,
        effective_gas_price: transaction.effective_gas_price(Some(BASE_FEE_WEI)),
        blob_gas_used: None,
        blob_gas_price: None,
        from: transaction.signer(),
        to: transaction.to(),
        contract_address: transaction
            .is_create()
            .then(|| transaction.signer().create(transaction.nonce())),
    }
}

pub fn log(placed: PlacedLog) -> rpc::Log {
    rpc::Log {
        inner: placed.log,
        block_hash: Some(placed.block.hash),
        block_number: Some(placed.block.number),
        block_timestamp: Some(placed.block.timestamp),
        transaction_hash: Some(placed.transaction_hash),
        transaction_index: Some(0),
        log_index: Some(placed.position),
        removed: false,
    }
}

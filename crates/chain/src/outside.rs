//! USDC transfers that another wallet sends itself, which carry no nonce of ours.

use alloy::primitives::{Address, B256, U64, U256};
use alloy::rpc::types::{Filter, Log};
use alloy::sol_types::SolEvent;
use serde::{Deserialize, Serialize};

use crate::contracts::Transfer;
use crate::{BlockTag, Error, Node};

/// The first such transfer after a block. Two that are alike must not be awaited at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OutsideTransfer {
    pub from: Address,
    pub to: Address,
    pub atoms: u64,
    pub after_block: u64,
    /// An earlier one like it, which a reorg could move past `after_block`.
    pub other_than: Option<B256>,
}

impl OutsideTransfer {
    pub(crate) fn within(&self, blocks: Filter, usdc: Address) -> Filter {
        let transfers = blocks.address(usdc).event_signature(Transfer::SIGNATURE_HASH);
        transfers.topic1(self.from.into_word()).topic2(self.to.into_word())
    }

    pub(crate) fn is_proven_by(&self, log: &Log) -> bool {
        let expected = (self.from, self.to, U256::from(self.atoms));
        Transfer::decode_log_data(log.data())
            .is_ok_and(|it| (it.from, it.to, it.amount) == expected)
            && log.block_number.is_some_and(|number| number > self.after_block)
            && log.transaction_hash != self.other_than
    }
}

impl Node {
    /// Whether a transaction succeeded. `None` until it is in a block that is safe from reorgs.
    pub async fn safe_outcome(&self, tx: B256) -> Result<Option<bool>, Error> {
        #[derive(Debug, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Receipt {
            status: U64,
            block_number: U64,
        }
        // Read first, so that the receipt is from a block that was safe by then.
        let safe = self.block(BlockTag::Safe).await?.number;
        let receipt: Option<Receipt> = self.request("eth_getTransactionReceipt", (tx,)).await?;
        let receipt = receipt.filter(|receipt| receipt.block_number.to::<u64>() <= safe);
        Ok(receipt.map(|receipt| !receipt.status.is_zero()))
    }
}

//! What contract calls did: to the account's balances, and to its token allowances.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256, I256, Log};
use alloy::sol_types::SolEvent;
use serde::Deserialize;

use crate::contracts::{self, IncreasedCount, MANAGER, Transfer, enforcer};
use crate::{BlockTag, Error, Node, Proof};

/// JSON-RPC's code for a call that reverted.
const REVERTED: i64 = 3;

impl Node {
    /// The net change in each of `account`'s tokens that the leaves in `proofs` made within `tx`.
    pub async fn balance_changes(
        &self,
        tx: B256,
        account: Address,
        proofs: &[Proof],
    ) -> Result<BTreeMap<Address, I256>, Error> {
        #[derive(Debug, Deserialize)]
        struct Receipt {
            logs: Vec<Log>,
        }

        let receipt: Option<Receipt> = self.request("eth_getTransactionReceipt", (tx,)).await?;
        let receipt =
            receipt.ok_or_else(|| crate::node::malformed(format!("it has no receipt for {tx}")))?;
        let (mut changes, mut is_ours) = (BTreeMap::<Address, I256>::new(), false);
        for log in receipt.logs {
            // A leaf is counted just before its call runs, which tells its transfers from the fee's.
            if let Ok(count) = IncreasedCount::decode_log(&log) {
                if log.address == enforcer::LIMITED_CALLS && count.sender == MANAGER {
                    is_ours = proofs.contains(&Proof::Leaf(count.hash));
                }
            } else if let (true, Ok(transfer)) = (is_ours, Transfer::decode_log(&log)) {
                let amount = I256::try_from(transfer.amount).unwrap_or(I256::MAX);
                let change = changes.entry(log.address).or_default();
                match (transfer.from == account, transfer.to == account) {
                    (true, false) => *change = change.saturating_sub(amount),
                    (false, true) => *change = change.saturating_add(amount),
                    _ => {}
                }
            }
        }
        changes.retain(|_, change| !change.is_zero());
        Ok(changes)
    }

    /// False too where `token` turns out not to be a token.
    pub async fn has_allowance(
        &self,
        token: Address,
        holder: Address,
        spender: Address,
        at: BlockTag,
    ) -> Result<bool, Error> {
        match self.call(token, contracts::allowanceCall { holder, spender }, at).await {
            Err(Error::Malformed { .. } | Error::Refused { code: REVERTED, .. }) => Ok(false),
            allowance => Ok(!allowance?.is_zero()),
        }
    }
}

//! What contract calls did: to the account's balances, and to its token allowances.

use std::collections::BTreeMap;

use alloy::primitives::{Address, B256, I256, Log};
use alloy::sol_types::SolEvent;
use serde::Deserialize;

use crate::contracts::{self, IncreasedCount, MANAGER, Transfer, enforcer};
use crate::{BlockTag, Error, Node, Proof};

impl Node {
    /// The net change in each of `account`'s tokens that the leaves in `proofs` made within `tx`.
    pub async fn balance_changes(
        &self,
        tx: B256,
        account: Address,
        proofs: &[Proof],
    ) -> Result<BTreeMap<Address, I256>, Error> {
        let logs = self.logs_of(tx).await?;
        let (mut changes, mut is_ours) = (BTreeMap::<Address, I256>::new(), false);
        for log in logs {
            // A leaf is counted just before its call runs, which tells its transfers from the fee's.
            if let Ok(count) = IncreasedCount::decode_log(&log) {
                if log.address == enforcer::LIMITED_CALLS && count.sender == MANAGER {
                    is_ours = proofs.contains(&Proof::Leaf(count.hash));
                }
            } else if let (true, Ok(transfer)) = (is_ours, Transfer::decode_log(&log)) {
                let change = changes.entry(log.address).or_default();
                *change = change.saturating_add(effect_on(account, &transfer));
            }
        }
        changes.retain(|_, change| !change.is_zero());
        Ok(changes)
    }

    /// What all of `tx` did to `account`'s USDC.
    pub async fn usdc_change(&self, tx: B256, account: Address) -> Result<I256, Error> {
        let logs = self.logs_of(tx).await?;
        let transfers = logs
            .iter()
            .filter(|log| log.address == self.usdc)
            .filter_map(|log| Transfer::decode_log(log).ok());
        Ok(transfers.fold(I256::ZERO, |total, transfer| {
            total.saturating_add(effect_on(account, &transfer))
        }))
    }

    async fn logs_of(&self, tx: B256) -> Result<Vec<Log>, Error> {
        #[derive(Debug, Deserialize)]
        struct Receipt {
            logs: Vec<Log>,
        }

        let receipt: Option<Receipt> = self.request("eth_getTransactionReceipt", (tx,)).await?;
        Ok(receipt
            .ok_or_else(|| crate::node::malformed(format!("it has no receipt for {tx}")))?
            .logs)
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
            Err(error) if error.is_revert() || matches!(error, Error::Malformed { .. }) => {
                Ok(false)
            }
            allowance => Ok(!allowance?.is_zero()),
        }
    }
}

fn effect_on(account: Address, transfer: &Transfer) -> I256 {
    let amount = I256::try_from(transfer.amount).unwrap_or(I256::MAX);
    match (transfer.from == account, transfer.to == account) {
        (true, false) => -amount,
        (false, true) => amount,
        _ => I256::ZERO,
    }
}

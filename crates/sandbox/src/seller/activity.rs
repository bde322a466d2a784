//! What happened in the chain's latest transactions.

use alloy::primitives::{Address, B256, U256};
use alloy::sol_types::SolEvent;

use crate::chain::{Chain, ChainError, PlacedLog};
use crate::contracts::{MANAGER, USDC, usdc_transfer};

pub struct Transfer {
    pub from: Address,
    pub to: Address,
    pub atoms: U256,
    pub timestamp: u64,
    pub transaction: B256,
}

pub struct Activity {
    pub transactions: usize,
    pub reverted: usize,
    logs: Vec<PlacedLog>,
}

impl Activity {
    /// Looking back a fixed number of transactions keeps the cost flat as the chain grows.
    pub fn of_last(transactions: usize, chain: &Chain) -> Result<Self, ChainError> {
        let outcomes = chain.store().recent_outcomes(transactions)?;
        let logs = match (outcomes.last(), outcomes.first()) {
            (Some(&(oldest, _)), Some(&(newest, _))) => {
                chain.store().logs(oldest..=newest, usize::MAX, |log| {
                    [USDC, MANAGER].contains(&log.address)
                })?
            }
            _ => Vec::new(),
        };
        let reverted = outcomes.iter().filter(|(_, reverted)| *reverted).count();
        Ok(Self { transactions: outcomes.len(), reverted, logs })
    }

    /// USDC that changed hands, newest first. Minting is left out.
    pub fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.logs.iter().rev().filter_map(|placed| {
            let transfer =
                usdc_transfer(&placed.log).filter(|transfer| !transfer.from.is_zero())?;
            Some(Transfer {
                from: transfer.from,
                to: transfer.to,
                atoms: transfer.value,
                timestamp: placed.block.timestamp,
                transaction: placed.transaction_hash,
            })
        })
    }

    pub fn count<Event: SolEvent>(&self) -> usize {
        self.logs
            .iter()
            .filter(|placed| placed.log.topics().first() == Some(&Event::SIGNATURE_HASH))
            .count()
    }
}

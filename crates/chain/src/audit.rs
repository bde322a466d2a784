//! Reads that tell whether the chain has seen spending that the wallet has not.

use std::ops::RangeInclusive;

use alloy::primitives::{Address, B256, Bytes, U256};
use alloy::rpc::types::{Filter, Log};
use alloy::sol_types::{SolCall, SolEvent};
use purser_core::Usdc;
use serde_json::json;

use crate::contracts::{self, MANAGER, RedeemedDelegation, Transfer, enforcer};
use crate::node::{atoms, malformed};
use crate::proof::TOPICS_PER_QUERY;
use crate::{BlockTag, Delegation, Error, Node, Rule, authority};

/// A contract's code, which is how the answer comes back, can be at most 24 kB.
const BALANCES_PER_CALL: usize = 512;

/// One use of a delegation of the account's.
#[derive(Clone, Copy, Debug)]
pub struct Redeemed {
    pub root: B256,
    pub leaf: B256,
    pub tx: B256,
}

#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub redemptions: Vec<Redeemed>,
    /// Each payer that sent USDC, with the transaction.
    pub payers: Vec<(Address, B256)>,
}

impl Node {
    /// Everything that drew on `account`'s delegations or left `payers` within `blocks`.
    pub async fn activity(
        &self,
        account: Address,
        payers: &[Address],
        blocks: RangeInclusive<u64>,
    ) -> Result<Activity, Error> {
        let senders: Vec<B256> =
            [account].iter().chain(payers).map(|address| address.into_word()).collect();
        let (mut activity, mut leaf) = (Activity::default(), None);
        for senders in senders.chunks(TOPICS_PER_QUERY) {
            // Both events have the sender first, so one query finds both.
            let filter = Filter::new()
                .from_block(*blocks.start())
                .to_block(*blocks.end())
                .address(vec![MANAGER, self.usdc])
                .event_signature(vec![RedeemedDelegation::SIGNATURE_HASH, Transfer::SIGNATURE_HASH])
                .topic1(senders.to_vec());
            for log in self.request::<Vec<Log>>("eth_getLogs", (filter,)).await? {
                let tx = log.transaction_hash.unwrap_or_default();
                if let Ok(transfer) = Transfer::decode_log(&log.inner) {
                    activity
                        .payers
                        .extend((transfer.from != account).then_some((transfer.from, tx)));
                } else if let Ok(link) = RedeemedDelegation::decode_log(&log.inner) {
                    // The manager logs each link of a chain, from its leaf to its root.
                    let hash = link.delegation.hash();
                    let first = *leaf.get_or_insert(hash);
                    if link.delegation.is_root() {
                        activity.redemptions.push(Redeemed { root: hash, leaf: first, tx });
                        leaf = None;
                    }
                }
            }
        }
        Ok(activity)
    }

    /// What each of a root delegation's caps has counted: in the current period, and in all.
    pub async fn drawn(&self, root: &Delegation, at: BlockTag) -> Result<Vec<(Rule, Usdc)>, Error> {
        let (hash, rules) = (root.hash(), root.rules().unwrap_or_default());
        let mut drawn = Vec::new();
        for cap in authority::split_caps(&rules).0 {
            let caller = if rules.contains(cap) { MANAGER } else { enforcer::OR_WRAPPER };
            let amount = match cap {
                // Before its start, an enforcer says that nothing is available.
                Rule::PerPeriod { amount, .. } => {
                    let call = contracts::getAvailableAmountCall {
                        hash,
                        caller,
                        terms: cap.caveat().terms,
                    };
                    let left = self.call(enforcer::PERIOD_TRANSFER, call, at).await?;
                    if left.period.is_zero() { Usdc::ZERO } else { *amount - atoms(left.available) }
                }
                Rule::InTotal { .. } => atoms(
                    self.call(
                        enforcer::TRANSFER_AMOUNT,
                        contracts::spentMapCall { caller, hash },
                        at,
                    )
                    .await?,
                ),
                _ => continue,
            };
            drawn.push((cap.clone(), amount));
        }
        Ok(drawn)
    }

    /// The USDC of thousands of addresses in a few requests, with no helper contract on the chain.
    pub async fn usdc_balances(
        &self,
        holders: &[Address],
        at: BlockTag,
    ) -> Result<Vec<Usdc>, Error> {
        let mut balances = Vec::with_capacity(holders.len());
        for holders in holders.chunks(BALANCES_PER_CALL) {
            let words: Bytes = self
                .request("eth_call", (json!({ "data": balance_reader(self.usdc, holders) }), at))
                .await?;
            if words.len() != 32 * holders.len() {
                return Err(malformed("it does not run a call with no recipient".to_owned()));
            }
            balances.extend(words.chunks_exact(32).map(|word| atoms(U256::from_be_slice(word))));
        }
        Ok(balances)
    }
}

/// Creation code that replaces each address which follows it with its balance, and returns those.
fn balance_reader(token: Address, holders: &[Address]) -> Bytes {
    const LOOP: u8 = 17;
    const NEXT: u8 = 57;
    const LENGTH: u8 = 75;
    let size = u16::try_from(32 * holders.len()).unwrap_or(0);
    let (end, size) = ((size + 0x40).to_be_bytes(), size.to_be_bytes());
    #[rustfmt::skip]
    let code: [&[u8]; 11] = [
        // Copy the addresses to 0x40, and put the selector just below 0x20.
        &[0x61, size[0], size[1], 0x60, LENGTH, 0x60, 0x40, 0x39, 0x63], &contracts::balanceOfCall::SELECTOR, &[0x5f, 0x52],
        // With p from 0x40, put the address at p behind the selector.
        &[0x60, 0x40, 0x5b, 0x80, 0x51, 0x60, 0x20, 0x52],
        // Call the token, with the answer to p, and stop if that fails.
        &[0x60, 0x20, 0x81, 0x60, 0x24, 0x60, 0x1c, 0x73], token.as_slice(), &[0x5a, 0xfa, 0x60, NEXT, 0x57, 0xfe],
        // Step p on, and loop while it is below the end.
        &[0x5b, 0x60, 0x20, 0x01, 0x80], &[0x61, end[0], end[1], 0x11, 0x60, LOOP, 0x57],
        &[0x61, size[0], size[1]], &[0x60, 0x40, 0xf3],
    ];
    code.concat()
        .into_iter()
        .chain(holders.iter().flat_map(|holder| holder.into_word().0))
        .collect()
}

//! How the chain shows that a signature was used.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use alloy::primitives::{Address, B256};
use alloy::rpc::types::{Filter, Log};
use alloy::sol_types::SolEvent;
use serde::{Deserialize, Serialize};

use crate::contracts::{self, AuthorizationUsed, IncreasedCount, MANAGER, enforcer};
use crate::{Block, BlockTag, Error, Node, OutsideTransfer};

/// Nodes refuse long lists of topics.
pub(crate) const TOPICS_PER_QUERY: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// A single-use leaf, by its hash.
    Leaf(B256),
    Authorization {
        payer: Address,
        nonce: B256,
    },
    Outside(OutsideTransfer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Landing {
    pub tx: B256,
    pub block: Block,
}

impl Node {
    pub async fn is_used(&self, proof: Proof, at: BlockTag) -> Result<bool, Error> {
        match proof {
            Proof::Leaf(hash) => {
                let call = contracts::callCountsCall { caller: MANAGER, hash };
                Ok(!self.call(enforcer::LIMITED_CALLS, call, at).await?.is_zero())
            }
            Proof::Authorization { payer, nonce } => {
                self.call(
                    self.usdc,
                    contracts::authorizationStateCall { authorizer: payer, nonce },
                    at,
                )
                .await
            }
            Proof::Outside(transfer) => {
                let blocks = transfer.after_block..=self.block(at).await?.number;
                Ok(!self.landings([proof], blocks).await?.is_empty())
            }
        }
    }

    /// Finds where `proofs` were used within `blocks`. It may report others of the same payers too.
    pub async fn landings(
        &self,
        proofs: impl IntoIterator<Item = Proof>,
        blocks: RangeInclusive<u64>,
    ) -> Result<HashMap<Proof, Landing>, Error> {
        let (mut leaves, mut payers, mut outside) = (Vec::new(), BTreeSet::new(), Vec::new());
        for proof in proofs {
            match proof {
                Proof::Leaf(hash) => leaves.push(hash),
                Proof::Authorization { payer, .. } => _ = payers.insert(payer.into_word()),
                Proof::Outside(transfer) => outside.push(transfer),
            }
        }
        let within = || Filter::new().from_block(*blocks.start()).to_block(*blocks.end());
        // Anyone can call the enforcer's hook, so only a count made by the manager is proof.
        let leaf_filters = leaves.chunks(TOPICS_PER_QUERY).map(|hashes| {
            let counts = within()
                .address(enforcer::LIMITED_CALLS)
                .event_signature(IncreasedCount::SIGNATURE_HASH);
            counts.topic1(MANAGER.into_word()).topic3(hashes.to_vec())
        });
        let payers = Vec::from_iter(payers);
        let payer_filters = payers.chunks(TOPICS_PER_QUERY).map(|payers| {
            within()
                .address(self.usdc)
                .event_signature(AuthorizationUsed::SIGNATURE_HASH)
                .topic1(payers.to_vec())
        });
        let outside_filters = outside.iter().map(|transfer| transfer.within(within(), self.usdc));

        let mut found = HashMap::new();
        let mut block_times = HashMap::new();
        for filter in leaf_filters.chain(payer_filters).chain(outside_filters).collect::<Vec<_>>() {
            for log in self.request::<Vec<Log>>("eth_getLogs", (filter,)).await? {
                let (Some(proof), Some(tx), Some(number), Some(hash), false) = (
                    proven_by(&log, &outside),
                    log.transaction_hash,
                    log.block_number,
                    log.block_hash,
                    log.removed,
                ) else {
                    continue;
                };
                let timestamp = match log.block_timestamp.or(block_times.get(&number).copied()) {
                    Some(timestamp) => timestamp,
                    None => self.block(number.into()).await?.timestamp,
                };
                block_times.insert(number, timestamp);
                let block = Block { number, hash, timestamp };
                found.entry(proof).or_insert(Landing { tx, block });
            }
        }
        Ok(found)
    }
}

fn proven_by(log: &Log, outside: &[OutsideTransfer]) -> Option<Proof> {
    match *log.topics() {
        [IncreasedCount::SIGNATURE_HASH, _, _, hash] => Some(Proof::Leaf(hash)),
        [AuthorizationUsed::SIGNATURE_HASH, payer, nonce] => {
            Some(Proof::Authorization { payer: Address::from_word(payer), nonce })
        }
        _ => outside.iter().copied().find(|it| it.is_proven_by(log)).map(Proof::Outside),
    }
}

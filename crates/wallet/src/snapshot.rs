//! What the chain says of the account's delegations at one block.

use purser_chain::{Block, BlockTag, authority};
use purser_core::Code;

use crate::engine::Engine;
use crate::link::Link;
use crate::store::grants::{Grant, GrantState};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Nonces {
    pub card: u64,
    pub guardian: u64,
}

impl Nonces {
    pub fn have_ended(self, grant: &Grant) -> Result<bool> {
        let current = if grant.is_guardian() { self.guardian } else { self.card };
        Ok(authority::nonce_of(&grant.rules()?).is_some_and(|nonce| nonce < current))
    }
}

/// The account's authority at one block.
pub(crate) struct Snapshot {
    pub block: Block,
    pub nonces: Nonces,
}

impl Snapshot {
    pub async fn at(engine: &Engine, link: &Link, tag: BlockTag) -> Result<Self> {
        let (booked, block) = (link.head_number(), link.node.block(tag).await?);
        // It would show a revocation undone, or a nonce on which no new card could ever pay.
        if tag == BlockTag::Latest && block.number < booked {
            let message =
                format!("The node of {} lags behind. Try again in a moment.", link.name());
            return Err(Error::refused(Code::Unavailable, message));
        }
        let (account, at) = (engine.account(), block.number.into());
        let (card, guardian) = tokio::try_join!(
            link.node.card_nonce(account, at),
            link.node.guardian_nonce(account, at)
        )?;
        Ok(Self { block, nonces: Nonces { card, guardian } })
    }

    pub async fn has_ended(&self, link: &Link, grant: &Grant) -> Result<bool> {
        if self.nonces.have_ended(grant)? {
            return Ok(true);
        }
        // A bump must land even if every grant ends by itself, or it could still kill a later one.
        if matches!(grant.state, GrantState::ToBump | GrantState::Bumped) {
            return Ok(false);
        }
        Ok(grant.expires_at()?.is_some_and(|expiry| expiry <= self.block.timestamp)
            || link.node.is_disabled(grant.delegation.hash(), self.block.number.into()).await?)
    }
}

//! Applies the EIP-7702 authorization that was signed with the first card.

use std::sync::Arc;

use purser_chain::{AccountCode, BlockTag};
use purser_core::{Code, PaymentKind};

use super::{Errand, Pending, is_under_way};
use crate::engine::Engine;
use crate::link::Link;
use crate::store::accounts::Account;
use crate::store::payments::Payment;
use crate::{Error, Result};

pub(super) async fn run(engine: &Arc<Engine>, link: &Arc<Link>) -> Result<Pending> {
    let (account, under_way, is_unproven) = engine.store.read(|db| {
        let account = Account::load(db, link.name())?;
        let attempt = account.attempt.map(|id| Payment::load(db, id)).transpose()?;
        let is_unproven = attempt.is_some_and(|attempt| !attempt.state.is_paid());
        is_under_way(db, link, account.attempt).map(|under_way| (account, under_way, is_unproven))
    })?;
    link.upgraded.send_replace(account.upgraded);
    // Code that was read just before a reorg can be noted after the reconciler has undone the
    // upgrade. An empty wallet is no fault: the upgrade goes when the first funds come.
    let is_due = if account.upgraded { is_unproven } else { !account.balance.is_zero() };
    let Some(upgrade) = account.upgrade.filter(|_| is_due) else { return Ok(false) };
    if under_way && !account.upgraded {
        return Ok(true);
    }
    let upgraded =
        link.node.account_code(engine.account(), BlockTag::Latest).await? == AccountCode::Delegator;
    if upgraded != account.upgraded {
        let note = move |account: &mut Account| account.upgraded = upgraded;
        engine.write(move |tx, _| Account::update(tx, &account.network, note)).await?;
        link.upgraded.send_replace(upgraded);
    }
    if upgraded || under_way {
        return Ok(!upgraded);
    }
    if link.node.transaction_count(engine.account(), BlockTag::Latest).await? != upgrade.nonce {
        let message =
            "A transaction of the account has voided its upgrade. Issuing a card signs a new one.";
        return Err(Error::refused(Code::PassphraseRequired, message));
    }
    let errand = Errand { upgrade: Some(upgrade), ..Errand::new(PaymentKind::Upgrade) };
    errand.send(engine, link, |_, _| Ok(())).await.map(|_| true)
}

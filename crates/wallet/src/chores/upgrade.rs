//! Applies the EIP-7702 authorization that was signed with the first card.

use std::sync::Arc;

use purser_chain::AccountCode;
use purser_core::{Code, PaymentKind};

use super::{Errand, Pending, is_under_way};
use crate::engine::Engine;
use crate::link::Link;
use crate::store::Tx;
use crate::store::accounts::Account;
use crate::store::payments::Payment;
use crate::{Error, Result};

pub(super) async fn run(engine: &Arc<Engine>, link: &Arc<Link>) -> Result<Pending> {
    forget_if_undone(engine, link).await?;
    let (account, under_way) = engine.store.read(|db| {
        let account = Account::load(db, link.name())?;
        is_under_way(db, link, account.attempt).map(|under_way| (account, under_way))
    })?;
    link.upgraded.send_replace(account.upgraded);
    // An empty wallet is no fault: the upgrade goes when the first funds come.
    let Some(upgrade) = account.upgrade.filter(|_| !account.upgraded && !account.balance.is_zero())
    else {
        return Ok(false);
    };
    if under_way {
        return Ok(true);
    }
    let network = account.network;
    if link.node.account_code(engine.account()).await? == AccountCode::Delegator {
        engine
            .write(move |tx, _| Account::update(tx, &network, |account| account.upgraded = true))
            .await?;
        link.upgraded.send_replace(true);
        return Ok(false);
    }
    if link.node.transaction_count(engine.account()).await? != upgrade.nonce {
        let message =
            "A transaction of the account has voided its upgrade. Issuing a card signs a new one.";
        return Err(Error::refused(Code::PassphraseRequired, message));
    }
    let errand = Errand { upgrade: Some(upgrade), ..Errand::new(PaymentKind::Upgrade) };
    let record = move |tx: &Tx<'_>, payment: &mut Payment| {
        Account::update(tx, &network, |account| account.attempt = Some(payment.id))
    };
    errand.send(engine, link, record).await.map(|_| true)
}

/// Code that was read just before a reorg can be noted after the reconciler has undone the upgrade.
async fn forget_if_undone(engine: &Arc<Engine>, link: &Link) -> Result<()> {
    let attempt = engine.store.read(|db| {
        let account = Account::load(db, link.name())?;
        account.attempt.filter(|_| account.upgraded).map(|id| Payment::load(db, id)).transpose()
    })?;
    if let Some(Payment { network, .. }) = attempt.filter(|attempt| !attempt.state.is_paid())
        && link.node.account_code(engine.account()).await? != AccountCode::Delegator
    {
        engine
            .write(move |tx, _| Account::update(tx, &network, |account| account.upgraded = false))
            .await?;
    }
    Ok(())
}

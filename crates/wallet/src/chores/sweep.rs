//! Brings the floats of ended cards and finished approvals home.

use std::sync::Arc;

use purser_chain::authority::GuardianPower;
use purser_chain::{B256, TransferAuthorization};
use purser_core::{Addr, PaymentKind, PaymentState, Usdc};

use super::{BATCH, Errand, Pending, guardian};
use crate::Result;
use crate::engine::Engine;
use crate::link::Link;
use crate::rails::Signer;
use crate::store::Tx;
use crate::store::floats::{Float, FloatState};
use crate::store::payments::{Leg, Part, Payment};
use crate::store::tallies::{self, Sign};

/// Anyone who sees the authorization can submit it without its leaf, so it is the proof, and dies first.
const AUTHORIZATION_LIFE_SECS: u64 = 110;

/// `owner` signs in place of the guardian.
pub(super) async fn run(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    owner: Option<Signer>,
) -> Result<Pending> {
    let network = link.name().to_owned();
    let (ready, pending) = engine.write(move |tx, _| close_empty(tx, &network)).await?;
    let mut errand = Errand { fee_payer: owner.clone(), ..Errand::new(PaymentKind::Sweep) };
    let mut swept: Vec<(Float, Usdc, Usdc)> = Vec::new();
    for float in ready.into_iter().take(BATCH) {
        let Some((amount, booked)) = balances(engine, link, &float).await? else { return Ok(true) };
        if amount.is_zero() {
            // Whatever the books still show there was spent without Purser, which the audit records.
            link.audit.check_everything();
            continue;
        }
        let valid_before = link.clock.now() + AUTHORIZATION_LIFE_SECS;
        let authorization = TransferAuthorization {
            from: float.payer,
            to: engine.account(),
            amount,
            valid_before,
            nonce: B256::random(),
        };
        let call = authorization
            .submission(&engine.vault.unseal_key(&float.sealed_key)?, link.verified().await?);
        let signer = match &owner {
            Some(owner) => owner.clone(),
            None => engine.store.read(|db| guardian(db, engine, link, GuardianPower::Sweep))?.0,
        };
        let leg = Leg {
            proof: Some(authorization.proof()),
            ..Leg::new(Part::Call, amount, vec![float.drawn])
        };
        errand.calls.push((signer, call, leg));
        swept.push((float, amount, booked));
    }
    if swept.is_empty() {
        return Ok(pending);
    }
    errand.concern(swept.iter().map(|(float, ..)| float.card));
    let account = Addr(engine.account());
    let sent = errand.send(engine, link, move |tx, payment| {
        payment.to = Some(account);
        payment.detail.moved = Some(swept.iter().map(|(_, amount, _)| *amount).sum());
        for (float, amount, booked) in swept {
            let float = Float::load(tx, float.id)?;
            // Anyone can send USDC to a payer, and that comes home too.
            let gift = amount - booked.max(float.level(tx)?.balance);
            tallies::spend(tx, float.funded, Sign::Plus, gift, 0, payment.created_at)?;
            Float { attempt: Some(payment.id), ..float }.save(tx)?;
        }
        Ok(())
    });
    sent.await.map(|_| true)
}

/// What the payer holds on the chain and by the books, at one block. `None` while the books are behind.
async fn balances(engine: &Engine, link: &Link, float: &Float) -> Result<Option<(Usdc, Usdc)>> {
    let (head, booked) = {
        let progress = link.progress.lock().await;
        let Some(head) = progress.booked_head() else { return Ok(None) };
        (head, engine.store.read(|db| float.level(db))?.balance)
    };
    // By number, so that a lagging node cannot say "empty".
    let held = link.node.usdc_balance(float.payer, head.number.into()).await?;
    // A purchase that a reorg has just undone would pass for a gift.
    let is_sound = held <= booked || link.node.block(head.number.into()).await? == head;
    Ok(is_sound.then_some((held, booked)))
}

/// Closes the floats that are done with. Gives those that can be swept now, and whether any is left.
fn close_empty(tx: &Tx<'_>, network: &str) -> Result<(Vec<Float>, Pending)> {
    let (mut ready, mut pending) = (Vec::new(), false);
    for float in Float::going_home(tx, network)? {
        let level = float.level(tx)?;
        let last_sweep =
            float.attempt.map(|id| Payment::load(tx, id)).transpose()?.map(|sweep| sweep.state);
        let is_quiet = level.incoming.is_zero() && last_sweep != Some(PaymentState::Sent);
        let is_done = is_quiet
            && level.balance.is_zero()
            && level.wanted.is_zero()
            && !level.has_open_signatures;
        if is_done && last_sweep != Some(PaymentState::Confirmed) {
            Float { state: FloatState::Closed, ..float }.save(tx)?;
            continue;
        }
        pending = true;
        if is_quiet
            && !level.balance.is_zero()
            && (float.state == FloatState::Recalled || !level.has_open_signatures)
        {
            ready.push(float);
        }
    }
    Ok((ready, pending))
}

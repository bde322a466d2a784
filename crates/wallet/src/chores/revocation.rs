//! Ends on-chain the delegations that the app no longer uses.

use std::sync::Arc;

use purser_chain::authority::{self, GuardianPower};
use purser_chain::{Block, BlockTag, Execution, Key, Rule};
use purser_core::{Code, PaymentKind, PaymentState};
use rusqlite::Connection;

use super::{BATCH, Errand, Pending, guardian, is_under_way, no_funds_for_fee, sweep};
use crate::engine::Engine;
use crate::link::Link;
use crate::rails::Signer;
use crate::snapshot::{Nonces, Snapshot};
use crate::store::accounts::Account;
use crate::store::grants::{self, Grant, GrantState, Role};
use crate::store::payments::Payment;
use crate::store::tallies::Tally;
use crate::{Error, Result, reconcile};

/// A delegation this close to its expiry is not worth a fee.
const NEARLY_EXPIRED_SECS: u64 = 30;
const SWEEP_PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

/// Sends through the guardian, which needs no passphrase.
pub(super) async fn run(engine: &Arc<Engine>, link: &Arc<Link>) -> Result<Pending> {
    let (network, now) = (link.name().to_owned(), link.clock.now());
    engine.write(move |tx, _| grants::retire_expired(tx, &network, now)).await?;
    confirm_final(engine, link).await?;
    let (mut due, mut waiting) = (Vec::new(), false);
    for grant in engine.store.read(|db| ending(db, link))? {
        match engine.store.read(|db| is_under_way(db, link, grant.attempt))? {
            true => waiting = true,
            false => due.push(grant),
        }
    }
    let Outstanding { to_bump, mut to_disable, mut to_clear, .. } =
        survey(engine, link, due).await?;
    if to_bump.is_empty() && to_disable.is_empty() && to_clear.is_empty() {
        return Ok(waiting);
    }
    if to_bump.iter().any(Grant::is_guardian) {
        return Err(Error::refused(Code::PassphraseRequired, "The reset has not landed."));
    }
    if engine.store.read(|db| could_bump_twice(db, link, &to_bump))? {
        return Ok(true);
    }
    let mut errand = Errand::new(PaymentKind::Revoke);
    let covered = engine.store.read(|db| {
        if !to_bump.is_empty() {
            errand.call(
                &guardian(db, engine, link, GuardianPower::BumpNonce)?.0,
                authority::bump_nonce(),
            );
            return Ok(to_bump);
        }
        to_disable.retain(|grant| !can_wait(db, grant, now).unwrap_or(false));
        to_disable.truncate(BATCH);
        // One card at a time, so that a token which refuses cannot hold up another card's end.
        if let Some((grant, clearings)) = to_clear.pop().filter(|_| to_disable.is_empty()) {
            let (signer, _) = guardian(db, engine, link, GuardianPower::ClearApproval)?;
            clearings.into_iter().take(BATCH).for_each(|call| errand.call(&signer, call));
            errand.concern([grant.card]);
            return Ok(vec![grant]);
        }
        let (signer, _) = guardian(db, engine, link, GuardianPower::Disable)?;
        to_disable
            .iter()
            .for_each(|grant| errand.call(&signer, authority::disable(&grant.delegation)));
        errand.concern(to_disable.iter().map(|grant| grant.card));
        Ok(to_disable)
    })?;
    // Until the upgrade lands nothing can be redeemed, this included.
    if !covered.is_empty() && *link.upgraded.borrow() {
        send(engine, link, errand, covered).await?;
    } else if engine.store.read(|db| Account::load(db, link.name()))?.balance.is_zero()
        && !covered.is_empty()
    {
        return Err(no_funds_for_fee());
    }
    Ok(true)
}

/// Sends what is outstanding under the owner key, which no thief can exhaust or disable.
pub(crate) async fn finish_as_owner(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    owner: &Key,
) -> Result<()> {
    reconcile::pass(engine, link).await?;
    fund_fee_from_floats(engine, link, owner).await?;
    let Outstanding { to_bump: mut covered, to_disable, mut to_clear, nonces } =
        survey(engine, link, engine.store.read(|db| ending(db, link))?).await?;
    let plain = Signer::owner(owner, None);
    let mut errand = Errand { fee_payer: Some(plain.clone()), ..Errand::new(PaymentKind::Revoke) };
    // Each bump carries the nonce that it ends, so that a late one cannot end the next.
    if covered.iter().any(|grant| !grant.is_guardian()) {
        errand.call(&Signer::owner(owner, Some(Rule::Nonce(nonces.card))), authority::bump_nonce());
    }
    if covered.iter().any(Grant::is_guardian) {
        let guard = authority::guardian_nonce(nonces.guardian);
        errand.call(&Signer::owner(owner, Some(guard)), authority::bump_guardian_nonce());
    }
    for grant in to_disable.into_iter().take(4 * BATCH) {
        errand.call(&plain, authority::disable(&grant.delegation));
        covered.push(grant);
    }
    if let Some((grant, clearings)) = to_clear.pop().filter(|_| covered.is_empty()) {
        clearings.into_iter().take(4 * BATCH).for_each(|call| errand.call(&plain, call));
        covered.push(grant);
    }
    if covered.is_empty() {
        return Ok(());
    }
    errand.concern(covered.iter().map(|grant| grant.card));
    errand.upgrade = engine
        .store
        .read(|db| Account::load(db, link.name()))
        .map(|account| account.upgrade.filter(|_| !account.upgraded))?;
    send(engine, link, errand, covered).await
}

/// Where the account is empty, only its floats can pay for the revocation.
async fn fund_fee_from_floats(engine: &Arc<Engine>, link: &Arc<Link>, owner: &Key) -> Result<()> {
    let can_pay = || {
        engine
            .store
            .read(|db| Account::balance(db, link.name()))
            .is_ok_and(|balance| balance >= link.expected_fee())
    };
    let mut changes = engine.store.changes();
    if !can_pay() && sweep::run(engine, link, Some(Signer::owner(owner, None))).await? {
        let funded = async { while !can_pay() && changes.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(link.scaled(SWEEP_PATIENCE), funded).await;
    }
    Ok(())
}

async fn send(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    errand: Errand,
    covered: Vec<Grant>,
) -> Result<()> {
    let sent = errand.send(engine, link, move |tx, payment| {
        for grant in &covered {
            // Another send may have landed while this one was priced, and a card been issued since.
            if Grant::load(tx, grant.id)?.state != grant.state {
                return Err(Error::refused(Code::Unavailable, "Another revocation came first."));
            }
            payment.detail.bumps_nonce |= grant.state == GrantState::ToBump;
            grants::set_attempt(tx, grant.id, payment.id)?;
        }
        Ok(())
    });
    sent.await.map(drop)
}

fn ending(db: &Connection, link: &Link) -> Result<Vec<Grant>> {
    let in_state = |state| Grant::in_state(db, link.name(), state);
    Ok([in_state(GrantState::ToBump)?, in_state(GrantState::ToDisable)?].concat())
}

/// A bump that a reorg undid may be mined again, and a second would then end what was signed since.
fn could_bump_twice(db: &Connection, link: &Link, to_bump: &[Grant]) -> Result<bool> {
    for attempt in to_bump.iter().filter_map(|grant| grant.attempt) {
        if matches!(Payment::load(db, attempt)?.state, PaymentState::Sent | PaymentState::Confirmed)
        {
            let live = Grant::in_state(db, link.name(), GrantState::Live)?;
            return Ok(live.iter().any(|grant| !grant.is_guardian()));
        }
    }
    Ok(false)
}

/// An expiry does the job for free, and a delegation that was replaced lets its open payments land first.
fn can_wait(db: &Connection, grant: &Grant, now: u64) -> Result<bool> {
    let expiring = grant.expires_at()?.is_some_and(|expiry| expiry <= now + NEARLY_EXPIRED_SECS);
    let replaced = grant.role != Role::Approval
        && Grant::live(db, &grant.network, grant.role, grant.card)?.is_some();
    Ok(expiring || (replaced && !Tally::load(db, grant.id)?.held.is_zero()))
}

/// Marks the grants that the chain has ended, and gives the rest.
async fn survey(engine: &Arc<Engine>, link: &Link, grants: Vec<Grant>) -> Result<Outstanding> {
    let mut outstanding = Outstanding::default();
    if grants.is_empty() {
        return Ok(outstanding);
    }
    let chain = Snapshot::at(engine, link, BlockTag::Latest).await?;
    let mut moves = Vec::new();
    for grant in grants {
        let is_bump = grant.state == GrantState::ToBump;
        if !chain.has_ended(link, &grant).await? {
            if is_bump { &mut outstanding.to_bump } else { &mut outstanding.to_disable }
                .push(grant);
            continue;
        }
        // An allowance outlives its card, so the card counts as live until that is cleared too.
        let clearings = allowances_left(engine, link, &grant, chain.block).await?;
        match (clearings.is_empty(), is_bump) {
            (true, true) => moves.push((grant, GrantState::Bumped)),
            (true, false) => moves.push((grant, GrantState::Disabled)),
            (false, _) => {
                outstanding
                    .to_clear
                    .push((Grant { state: GrantState::ToDisable, ..grant.clone() }, clearings));
                moves.push((grant, GrantState::ToDisable));
            }
        }
    }
    move_on(engine, moves).await?;
    Ok(Outstanding { nonces: chain.nonces, ..outstanding })
}

/// The calls that clear what a contract card could have approved, where any of it stands.
async fn allowances_left(
    engine: &Engine,
    link: &Link,
    grant: &Grant,
    at: Block,
) -> Result<Vec<Execution>> {
    let mut clearings = Vec::new();
    for contract in grant.signed_terms.iter().flat_map(|terms| &terms.contract) {
        for token in &contract.tokens {
            for spender in &contract.targets {
                if link
                    .node
                    .has_allowance(token.0, engine.account(), spender.0, at.number.into())
                    .await?
                {
                    clearings.push(authority::clear_approval(token.0, spender.0));
                }
            }
        }
    }
    Ok(clearings)
}

#[derive(Default)]
struct Outstanding {
    to_bump: Vec<Grant>,
    to_disable: Vec<Grant>,
    /// Grants that are dead, with the calls that clear the allowances they left.
    to_clear: Vec<(Grant, Vec<Execution>)>,
    nonces: Nonces,
}

/// Lays to rest the grants that are dead at a finalized block, and takes up again those that a reorg revived.
async fn confirm_final(engine: &Arc<Engine>, link: &Link) -> Result<()> {
    let in_state = |state| engine.store.read(|db| Grant::in_state(db, link.name(), state));
    let unfinal = [in_state(GrantState::Bumped)?, in_state(GrantState::Disabled)?].concat();
    if unfinal.is_empty() {
        return Ok(());
    }
    let (finalized, latest) = tokio::try_join!(
        Snapshot::at(engine, link, BlockTag::Finalized),
        Snapshot::at(engine, link, BlockTag::Latest)
    )?;
    let mut moves = Vec::new();
    for grant in unfinal {
        if finalized.has_ended(link, &grant).await? {
            moves.push((grant, GrantState::Dead));
        } else if !latest.has_ended(link, &grant).await? {
            let again = if grant.state == GrantState::Bumped {
                GrantState::ToBump
            } else {
                GrantState::ToDisable
            };
            moves.push((grant, again));
        }
    }
    move_on(engine, moves).await
}

async fn move_on(engine: &Arc<Engine>, moves: Vec<(Grant, GrantState)>) -> Result<()> {
    let moved = engine.write(move |tx, _| {
        for (grant, state) in moves {
            if Grant::load(tx, grant.id)?.state == grant.state {
                grants::set_state(tx, grant.id, state)?;
            }
        }
        Ok(())
    });
    moved.await
}

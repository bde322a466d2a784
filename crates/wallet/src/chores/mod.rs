//! The wallet's own sends: the account's upgrade, revocations, and floats going home.
//!
//! Each is worked out afresh from the database and the chain, so a crash or a lost send only delays it.

pub(crate) mod revocation;
mod sweep;
mod upgrade;
pub(crate) mod withdrawal;

use std::sync::Arc;
use std::time::Duration;

use purser_chain::authority::GuardianPower;
use purser_chain::{Execution, Upgrade};
use purser_core::view::Limits;
use purser_core::{Code, PaymentId, PaymentKind, PaymentState, Rail, Refusal, Usdc};
use rusqlite::Connection;

use crate::engine::Engine;
use crate::link::{IDLE_POLL, Link};
use crate::rails::Signer;
use crate::rails::relay::{self, Plan, Priced};
use crate::store::Tx;
use crate::store::accounts::Account;
use crate::store::cards::CardId;
use crate::store::grants::{Grant, Role};
use crate::store::payments::{Leg, Part, Payment};
use crate::store::settings::Setting;

use crate::{Error, Result, books};

/// Calls in one send. They share one fee.
const BATCH: usize = 8;

/// Whether a chore has more to do soon.
type Pending = bool;

pub(crate) async fn keep_up(engine: Arc<Engine>, link: Arc<Link>) {
    let first_backoff = link.scaled(Duration::from_secs(1));
    let mut backoff = first_backoff;
    loop {
        let outcome = run(&engine, &link).await;
        let problem = outcome.as_ref().err().map(|refusal| refusal.message.clone());
        engine.store.show_problem(&mut link.problems.lock().chores, problem);
        let wait = match outcome {
            Ok(true) => link.calm_poll(),
            Ok(false) => IDLE_POLL,
            Err(_) => backoff,
        };
        backoff = if outcome.is_err() {
            (backoff * 2).min(link.scaled(IDLE_POLL))
        } else {
            first_backoff
        };
        let _ = tokio::time::timeout(wait, link.chores_due.notified()).await;
    }
}

async fn run(engine: &Arc<Engine>, link: &Arc<Link>) -> Result<Pending, Refusal> {
    let upgrading = upgrade::run(engine, link)
        .await
        .map_err(|error| explain("The account is not set up yet.", error));
    let revoking = revocation::run(engine, link).await;
    let account = engine.store.read(|db| Account::load(db, link.name()))?;
    // A seller that settles just before a sweep makes it revert, so the card is disabled first,
    // unless only the float can pay for that.
    let sweeps_wait = matches!(revoking, Ok(true)) && account.balance >= link.expected_fee();
    let sweeping = if sweeps_wait { Ok(true) } else { sweep::run(engine, link, None).await };
    let advice = "A revoked card is still live on-chain. Purser keeps trying, and the passphrase can finish it.";
    Ok(revoking.map_err(|error| explain(advice, error))?
        | upgrading?
        | sweeping.map_err(|error| explain("A float has not come home yet.", error))?)
}

fn explain(situation: &str, error: Error) -> Refusal {
    let cause = Refusal::from(error);
    Refusal::new(cause.code, format!("{situation} {cause}"))
}

fn no_funds_for_fee() -> Error {
    Error::refused(Code::InsufficientFunds, "The wallet has no USDC for the fee. Add a little.")
}

/// Whether an earlier send can still land.
fn is_under_way(db: &Connection, link: &Link, attempt: Option<PaymentId>) -> Result<bool> {
    let payment = attempt.map(|id| Payment::load(db, id)).transpose()?;
    Ok(payment.is_some_and(|payment| {
        payment.state == PaymentState::Sent && link.clock.now() <= payment.detail.due_at
    }))
}

fn guardian(
    db: &Connection,
    engine: &Engine,
    link: &Link,
    power: GuardianPower,
) -> Result<(Signer, Grant)> {
    let grant = Grant::live(db, link.name(), Role::Guardian(power), None)?.ok_or_else(|| {
        Error::refused(
            Code::PassphraseRequired,
            "The wallet has no guardian; a reset makes a new one.",
        )
    })?;
    Ok((Signer::of_grant(&engine.vault, &grant)?, grant))
}

/// One send of the wallet's own. It enters the ledger only once the relayer has priced it.
struct Errand {
    kind: PaymentKind,
    card: Option<CardId>,
    calls: Vec<(Signer, Execution, Leg)>,
    /// `None` leaves the fee to the guardian.
    fee_payer: Option<Signer>,
    upgrade: Option<Upgrade>,
}

impl Errand {
    fn new(kind: PaymentKind) -> Self {
        Self { kind, card: None, calls: Vec::new(), fee_payer: None, upgrade: None }
    }

    fn call(&mut self, signer: &Signer, execution: Execution) {
        self.calls.push((signer.clone(), execution, Leg::new(Part::Call, Usdc::ZERO, Vec::new())));
    }

    /// Files it under a card only where it concerns no other.
    fn concern(&mut self, cards: impl IntoIterator<Item = Option<CardId>>) {
        self.card = cards.into_iter().reduce(|one, other| one.filter(|_| one == other)).flatten();
    }

    async fn price(self, engine: &Arc<Engine>, link: &Arc<Link>) -> Result<(Priced, Vec<Leg>)> {
        let Self { kind, calls, fee_payer, upgrade, .. } = self;
        let (account, max_fee) = engine
            .store
            .read(|db| Ok((Account::load(db, link.name())?, Limits::load(db)?.fee_ceiling)))?;
        let (fee_payer, fee_tallies) = match fee_payer {
            Some(signer) => (signer, vec![account.tally]),
            None => {
                let (signer, grant) =
                    engine.store.read(|db| guardian(db, engine, link, GuardianPower::PayFees))?;
                (signer, vec![account.tally, grant.id])
            }
        };
        let (calls, mut legs): (Vec<_>, Vec<_>) =
            calls.into_iter().map(|(signer, call, leg)| ((signer, call), leg)).unzip();
        let priced = match relay::price(
            engine,
            link,
            &Plan { calls, fee_payer, upgrade, max_fee, must_go: true },
        )
        .await
        {
            Err(_) if kind != PaymentKind::Sweep && account.balance < link.expected_fee() => {
                return Err(no_funds_for_fee());
            }
            priced => priced?,
        };
        legs.push(Leg::new(Part::Fee, priced.fee, fee_tallies));
        Ok((priced, legs))
    }

    /// `record` notes the attempt, in the write that books it.
    async fn send(
        self,
        engine: &Arc<Engine>,
        link: &Arc<Link>,
        record: impl FnOnce(&Tx<'_>, &mut Payment) -> Result<()> + Send + 'static,
    ) -> Result<PaymentId> {
        let (kind, card, upgrades) = (self.kind, self.card, self.upgrade.is_some());
        let (priced, legs) = self.price(engine, link).await?;
        let link = Arc::clone(link);
        let booked = engine.write(move |tx, engine| {
            let mut payment = Payment::new(tx, kind, link.name(), engine.now())?;
            (payment.card, payment.detail.rail) = (card, Some(Rail::Transfer));
            payment.fee = priced.fee;
            record(tx, &mut payment)?;
            if upgrades {
                Account::update(tx, link.name(), |account| account.attempt = Some(payment.id))?;
            }
            books::mark_sent(
                tx,
                engine,
                &mut payment,
                legs.into_iter().zip(priced.proofs()),
                priced.deadline,
            )?;
            payment.file_under(tx, card)?;
            let (shared, id) = (Arc::clone(engine), payment.id);
            engine.spawn_after(tx, async move { relay::send(&shared, &link, id, priced).await });
            Ok(id)
        });
        booked.await
    }
}

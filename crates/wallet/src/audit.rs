//! Notices spending on a delegation or a float that the ledger does not know, and stops the card.
//!
//! Logs only say where to look. The proof is the chain's own counters against the tallies, so
//! checking twice records nothing twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use alloy::primitives::I256;
use parking_lot::Mutex;
use purser_chain::{Activity, B256, Block, Landing, Proof, Rule};

use purser_core::terms::Window;
use purser_core::{PaymentId, PaymentKind, UnixTime, Usdc};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::engine::Engine;
use crate::link::Link;
use crate::snapshot::Snapshot;
use crate::store::Tx;
use crate::store::accounts::Account;
use crate::store::cards::{Card, CardId};
use crate::store::floats::{self, Float};
use crate::store::grants::{self, Grant, GrantState, Role};
use crate::store::payments::{Leg, Part, Payment};
use crate::store::settings::Setting;
use crate::store::tallies::{ALLOWANCE, Tally, TallyId, WALLET};
use crate::{Result, books, lifecycle};

/// After a longer gap, asking each counter is cheaper than reading the logs.
const MAX_LOG_BLOCKS: u64 = 2_000;
const MAX_ALARMS: usize = 50;

#[derive(Default)]
pub(crate) struct Audit {
    due: Notify,
    everything: AtomicBool,
    /// Our own leaves, each with its deadline. No cap counts a contract call, so that is known by its leaf.
    own_leaves: Mutex<HashMap<B256, UnixTime>>,
}

impl Audit {
    pub fn head_moved(&self) {
        self.due.notify_one();
    }

    pub fn check_everything(&self) {
        self.everything.store(true, Ordering::Relaxed);
        self.due.notify_one();
    }

    pub fn expect(&self, calls: &[Proof], deadline: UnixTime) {
        for call in calls {
            if let Proof::Leaf(hash) = call {
                self.own_leaves.lock().insert(*hash, deadline);
            }
        }
    }
}

/// The unknown payments that the owner has not dismissed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Alarms(pub Vec<PaymentId>);

impl Setting for Alarms {
    const NAME: &str = "alarms";
}

struct Finding {
    amount: Usdc,
    card: Option<CardId>,
    /// Besides the card's and the wallet's.
    tallies: Vec<TallyId>,
    /// A grant that no card's freeze would stop Purser from using.
    retire: Option<TallyId>,
    tx: B256,
}

pub(crate) async fn keep_watch(engine: Arc<Engine>, link: Arc<Link>) {
    let mut audited = None;
    loop {
        link.audit.due.notified().await;
        if link.audit.everything.swap(false, Ordering::Relaxed) {
            audited = None;
        }
        // A failure is the reconciler's to report; the same blocks are looked at next time.
        if let Ok(Some(block)) = run(&engine, &link, audited).await {
            audited = Some(block);
        }
        tokio::time::sleep(link.calm_poll()).await;
    }
}

/// Gives the block that it checked up to. With no `since`, it checks everything.
async fn run(engine: &Arc<Engine>, link: &Arc<Link>, since: Option<u64>) -> Result<Option<u64>> {
    let Some(upto) = link.progress.lock().await.booked_head() else { return Ok(None) };
    let activity = match since
        .filter(|since| (1..MAX_LOG_BLOCKS).contains(&upto.number.saturating_sub(*since)))
    {
        None if since == Some(upto.number) => return Ok(None),
        None => None,
        Some(since) => {
            let payers = engine.store.read(|db| floats::funded_payers(db, link.name()))?;
            match link.node.activity(engine.account(), &payers, since + 1..=upto.number).await {
                Err(purser_chain::Error::Refused { .. }) => None,
                activity => Some(activity?),
            }
        }
    };
    let is_quiet = activity
        .as_ref()
        .is_some_and(|activity| activity.redemptions.is_empty() && activity.payers.is_empty());
    if !is_quiet && !compare(engine, link, activity.as_ref()).await? {
        return Ok(None);
    }
    link.audit
        .own_leaves
        .lock()
        .retain(|_, deadline| *deadline + purser_core::HOUR_SECS > upto.timestamp);
    Ok(Some(upto.number))
}

/// What the books allow for at one block.
struct Expected {
    /// Each with the most that its caps may have counted: this period, and in all.
    grants: Vec<(Grant, Usdc, Usdc)>,
    /// Each with the least that its payer must hold.
    floats: Vec<(Float, Usdc)>,
}

fn expected(
    db: &Connection,
    link: &Link,
    head: Block,
    activity: Option<&Activity>,
) -> Result<Expected> {
    let mut expected = Expected { grants: Vec::new(), floats: Vec::new() };
    let grants = match activity {
        None => Grant::on_chain(db)?,
        Some(activity) => Grant::by_hashes(
            db,
            activity.redemptions.iter().map(|redeemed| redeemed.root).collect(),
        )?,
    };
    for grant in grants
        .into_iter()
        .filter(|grant| grant.network == link.name() && !grant.sealed_key.is_empty())
    {
        let (rules, tally) = (grant.rules()?, Tally::load(db, grant.id)?);
        let period_start =
            purser_chain::authority::split_caps(&rules).0.iter().find_map(|rule| match *rule {
                Rule::PerPeriod { amount, seconds, start, .. } => {
                    Some(Window { amount, seconds }.start(start, head.timestamp))
                }
                _ => None,
            });
        let this_period = tally.spent_since(db, period_start.unwrap_or(0))?;
        expected.grants.push((grant, this_period + tally.held, tally.spent + tally.held));
    }
    let floats = match activity {
        None => Float::not_closed(db)?,
        Some(activity) => {
            Float::by_payers(db, activity.payers.iter().map(|(payer, _)| *payer).collect())?
        }
    };
    for float in floats.into_iter().filter(|float| float.network == link.name()) {
        let idle = float.level(db)?.idle;
        expected.floats.extend((!idle.is_zero()).then_some((float, idle)));
    }
    Ok(expected)
}

/// Gives false if the chain moved under it, so that nothing could be concluded.
async fn compare(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    activity: Option<&Activity>,
) -> Result<bool> {
    let (head, expected) = {
        let progress = link.progress.lock().await;
        let Some(head) = progress.booked_head() else { return Ok(false) };
        (head, engine.store.read(|db| expected(db, link, head, activity))?)
    };
    let (at, account) =
        (head.number.into(), engine.store.read(|db| Account::load(db, link.name()))?.tally);
    let (mut findings, mut ended) = (Vec::new(), Vec::new());
    let chain = if activity.is_none() && !expected.grants.is_empty() {
        Some(Snapshot::at(engine, link, at).await?)
    } else {
        None
    };

    for (grant, this_period, in_all) in expected.grants {
        let excess = |(cap, drawn): (Rule, Usdc)| {
            drawn - if matches!(cap, Rule::InTotal { .. }) { in_all } else { this_period }
        };
        let amount = link
            .node
            .drawn(&grant.delegation, at)
            .await?
            .into_iter()
            .map(excess)
            .max()
            .unwrap_or_default();
        let hash = grant.delegation.hash();
        let redemptions: Vec<_> = activity
            .iter()
            .flat_map(|activity| &activity.redemptions)
            .filter(|redeemed| redeemed.root == hash)
            .collect();
        let (card, retire) = if grant.role == Role::Card {
            (grant.card, None)
        } else {
            (None, Some(grant.id).filter(|_| !grant.is_guardian()))
        };
        if !amount.is_zero() {
            let tallies = [grant.id, account]
                .into_iter()
                .chain((grant.role == Role::Allowance).then_some(ALLOWANCE))
                .collect();
            findings.push(Finding {
                amount,
                card,
                tallies,
                retire,
                tx: sole(redemptions.iter().map(|redeemed| redeemed.tx)),
            });
        } else if grant.signed_terms.as_ref().is_some_and(|terms| terms.contract.is_some()) {
            for stranger in redemptions
                .into_iter()
                .filter(|redeemed| !link.audit.own_leaves.lock().contains_key(&redeemed.leaf))
            {
                let change = link.node.usdc_change(stranger.tx, engine.account()).await?;
                let amount =
                    Usdc::from_atoms(change.min(I256::ZERO).unsigned_abs().saturating_to());
                if findings.last().is_none_or(|last| last.tx != stranger.tx) {
                    findings.push(Finding {
                        amount,
                        card,
                        tallies: vec![account],
                        retire,
                        tx: stranger.tx,
                    });
                }
            }
        }
        let is_due_to_last = grant.state == GrantState::Live
            && grant.expires_at()?.is_none_or(|expiry| expiry > head.timestamp);
        if let Some(chain) = chain.as_ref().filter(|_| is_due_to_last)
            && chain.has_ended(link, &grant).await?
        {
            ended.push(grant);
        }
    }
    let payers: Vec<_> = expected.floats.iter().map(|(float, _)| float.payer).collect();
    for ((float, least), balance) in
        expected.floats.into_iter().zip(link.node.usdc_balances(&payers, at).await?)
    {
        if balance < least {
            let sends = activity
                .iter()
                .flat_map(|activity| &activity.payers)
                .filter(|(payer, _)| *payer == float.payer);
            findings.push(Finding {
                amount: least - balance,
                card: float.card,
                tallies: vec![float.drawn],
                retire: None,
                tx: sole(sends.map(|(_, tx)| *tx)),
            });
        }
    }
    if findings.is_empty() && ended.is_empty() {
        return Ok(true);
    }
    if link.node.block(at).await? != head {
        return Ok(false);
    }
    let network = link.name().to_owned();
    let recorded = engine.write(move |tx, engine| {
        findings.into_iter().try_for_each(|finding| record(tx, engine, &network, finding, head))?;
        ended.iter().try_for_each(|grant| take_out_of_use(tx, engine, grant))
    });
    recorded.await.map(|()| true)
}

/// The transaction, where there is just one that it can have been.
fn sole(mut transactions: impl Iterator<Item = B256>) -> B256 {
    let first = transactions.next().unwrap_or_default();
    if transactions.all(|other| other == first) { first } else { B256::ZERO }
}

fn record(
    tx: &Tx<'_>,
    engine: &Arc<Engine>,
    network: &str,
    finding: Finding,
    at: Block,
) -> Result<()> {
    let Finding { amount, card, mut tallies, retire, .. } = finding;
    let mut payment = Payment::new(tx, PaymentKind::Unknown, network, engine.now())?;
    (payment.card, payment.amount) = (card, amount);
    tallies.extend(card.into_iter().chain([WALLET]));
    books::reserve(tx, &mut payment, vec![Leg::new(Part::Call, amount, tallies)], engine.now())?;
    books::settle(tx, engine, &mut payment, &[Some(Landing { tx: finding.tx, block: at })], at, 0)?;
    payment.file_under(tx, card)?;
    if let Some(card) = card.map(|id| Card::load(tx, id)).transpose()? {
        card.freeze(tx)?;
    }
    retire.map_or(Ok(()), |grant| grants::retire(tx, grant))?;
    let Alarms(mut alarms) = Alarms::load(tx)?;
    alarms.push(payment.id);
    alarms.drain(..alarms.len().saturating_sub(MAX_ALARMS));
    let link = Arc::clone(engine.link(network)?);
    tx.after_commit(move || link.expect_finality());
    engine.review_after(tx);
    Alarms(alarms).save(tx)
}

/// Something other than this wallet ended the grant: a thief with the guardian, or another machine.
fn take_out_of_use(tx: &Tx<'_>, engine: &Arc<Engine>, grant: &Grant) -> Result<()> {
    engine.review_after(tx);
    match (Grant::load(tx, grant.id)?.state, grant.role, grant.card) {
        (GrantState::Live, Role::Card, Some(card)) => lifecycle::revoke(tx, engine, card),
        _ => grants::retire(tx, grant.id),
    }
}

//! Follows the chain, which alone decides a payment once a signature has left.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use alloy::primitives::I256;
use futures::{StreamExt, TryStreamExt, stream};
use purser_chain::{Address, B256, Block, BlockTag, Landing, Proof};
use purser_core::wallets::Deposit;
use purser_core::{PaymentId, PaymentKind, PaymentState, Usdc};

use crate::engine::Engine;
use crate::link::{IDLE_POLL, Link, Watched};
use crate::rails::execute;

use crate::store::accounts::Account;
use crate::store::payments::{self, Payment};
use crate::{Result, books};

const MAX_SCAN_BLOCKS: u64 = 2_000;
const MIN_SCAN_BLOCKS: u64 = 8;
/// Blocks are scanned again this far back, for shallow reorgs and nodes whose logs lag.
const RESCAN_BLOCKS: u64 = 32;
const CHECKS_PER_PASS: usize = 128;
const CHECKS_AT_ONCE: usize = 8;

pub(crate) struct Progress {
    head: Option<Block>,
    scanned: u64,
    /// Shrinks to what the node accepts.
    scan_blocks: u64,

    /// There is more to do at the same head.
    behind: bool,
}

impl Default for Progress {
    fn default() -> Self {
        Self { head: None, scanned: 0, scan_blocks: MAX_SCAN_BLOCKS, behind: false }
    }
}

impl Progress {
    /// The head, if all that landed up to it is in the books.
    pub fn booked_head(&self) -> Option<Block> {
        self.head.filter(|head| self.scanned == head.number)
    }
}

struct Verdict {
    id: PaymentId,
    landings: Vec<Option<Landing>>,
    at: Block,
}

pub(crate) fn recall_open_payments(engine: &Engine) -> Result<()> {
    for payment in engine.store.read(|db| Payment::in_state(db, PaymentState::Sent))? {
        if let Ok(link) = engine.link(&payment.network) {
            link.watch(&payment);
        }
    }
    Ok(())
}

pub(crate) async fn watch(engine: Arc<Engine>, link: Arc<Link>) {
    loop {
        link.poll_due().await;
        // The owner sees a failure among the link's problems.
        let _ = pass(&engine, &link).await;
    }
}

/// Reads the chain, unless that was done within `age`. An old reading serves if a new one is slow or fails.
pub(crate) async fn freshen(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    age: Duration,
    patience: Duration,
) {
    if !link.was_read_within(age) {
        // In a task of its own, so that giving up on it does not cut a pass short.
        let (done, finished) = tokio::sync::oneshot::channel();
        let (shared, link) = (Arc::clone(engine), Arc::clone(link));
        engine.spawn(async move { _ = done.send(pass(&shared, &link).await) });
        let _ = tokio::time::timeout(patience, finished).await;
    }
}

pub(crate) async fn freshen_all(engine: &Arc<Engine>, age: Duration, patience: Duration) {
    if !engine.links.iter().all(|link| link.was_read_within(age)) {
        futures::future::join_all(
            engine.links.iter().map(|link| freshen(engine, link, age, patience)),
        )
        .await;
    }
}

/// Books whatever the chain has decided since the last pass, and sets the time of the next.
pub(crate) async fn pass(engine: &Arc<Engine>, link: &Arc<Link>) -> Result<()> {
    let mut progress = link.progress.lock().await;
    let outcome = catch_up(engine, link, &mut progress).await;

    let problem = outcome
        .as_ref()
        .err()
        .map(|error| format!("Purser cannot follow {}, because {error}.", link.name()));
    engine.store.show_problem(&mut link.problems.lock().chain, problem);
    let (any_open, any_eager) = {
        let (watched, now) = (link.watched.lock(), Instant::now());
        (
            !watched.is_empty(),
            watched.values().any(|open| open.eager_until.is_some_and(|until| now < until)),
        )
    };
    let requests_wait = || {
        engine
            .store
            .read(|db| payments::count_waiting(db, None))
            .is_ok_and(|(waiting, _)| waiting > 0)
    };
    link.poll_within(if outcome.is_ok() && (any_eager || progress.behind) {
        link.network.poll_interval
    } else if any_open || link.has_unfinal.load(Ordering::Relaxed) || requests_wait() {
        link.calm_poll()
    } else {
        IDLE_POLL
    });
    outcome
}

async fn catch_up(engine: &Arc<Engine>, link: &Arc<Link>, progress: &mut Progress) -> Result<()> {
    link.verified().await?;
    let asked_at = Instant::now();
    let head = link.node.block(BlockTag::Latest).await?;
    // A node that lags has nothing to add.
    if head.number < link.head_number() {
        let lag = link.head_number() - head.number;
        if lag > RESCAN_BLOCKS {
            let message = format!("its node is {lag} blocks behind what Purser has seen");
            return Err(crate::Error::refused(purser_core::Code::Unavailable, message));
        }
        link.last_read.lock().1 = Some(asked_at);
        link.poll_within(link.calm_poll());
        return Ok(());
    }
    let is_news = progress.head != Some(head);
    if link.clock.observe(&head, asked_at) {
        engine.deadlines_changed.notify_one();
    }
    if is_news || progress.behind {
        book_news(engine, link, progress, head).await?;
        progress.head = Some(head);
        link.audit.head_moved();
    }
    link.last_read.lock().1 = Some(asked_at);
    Ok(())
}

async fn book_news(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    progress: &mut Progress,
    head: Block,
) -> Result<()> {
    // Taken after the head was read, so whatever is sent later also lands later.
    let open: Vec<(PaymentId, Watched)> =
        link.watched.lock().iter().map(|(id, open)| (*id, open.clone())).collect();
    let needs_finality = !open.is_empty() || link.has_unfinal.load(Ordering::Relaxed);
    let (balance, finalized, (found, scanned)) = tokio::try_join!(
        async { Ok(link.node.usdc_balance(engine.account(), head.number.into()).await?) },
        async {
            Ok(if needs_finality { link.node.block(BlockTag::Finalized).await?.number } else { 0 })
        },
        scan(link, progress, &open, head),
    )?;
    // Before anything is booked, as a payment in a new block would hide the lost blocks below it.
    if link.has_unfinal.load(Ordering::Relaxed)
        && let Some(lowest_lost) = check_finality(engine, link, finalized).await?
    {
        (progress.scanned, progress.behind) =
            (progress.scanned.min(lowest_lost.saturating_sub(1)), true);
        return Ok(());
    }

    let (mut verdicts, mut overdue) = (Vec::new(), Vec::new());
    for (id, watched) in open {
        let landings: Vec<_> =
            watched.proofs.iter().map(|proof| found.get(proof).copied()).collect();
        if landings.iter().all(Option::is_some) {
            verdicts.push(Verdict { id, landings, at: head });
        } else if watched.deadline <= head.timestamp {
            overdue.push((id, watched));
        }
    }
    // What has landed is booked even if the node cannot answer for the rest.
    let late = decide_overdue(link, overdue, progress.scan_blocks).await;
    let late = late.map(|(late, more)| (verdicts.extend(late), more).1);

    let decided: Vec<PaymentId> = verdicts.iter().map(|verdict| verdict.id).collect();
    let mut trades = trade_results(engine, link, &verdicts).await?;
    let network = link.name().to_owned();
    let booked = engine.write(move |tx, engine| {
        let (before, mut swept) = (Account::balance(tx, &network)?, Usdc::ZERO);
        let balance_moved = before != balance;
        // With the holds, so that no payment is judged against one without the other.
        if balance_moved || !verdicts.is_empty() {
            Account::update(tx, &network, |account| {
                (account.balance, account.block) = (balance, head.number)
            })?;
        }
        let (mut chores_due, mut any_unfinal) = (balance > before, false);
        for Verdict { id, landings, at } in verdicts {
            if let Some(mut payment) =
                Payment::find(tx, id)?.filter(|payment| payment.state == PaymentState::Sent)
            {
                if let Some(changes) = trades.remove(&id) {
                    execute::record_changes(tx, engine, &mut payment, &changes)?;
                }
                books::settle(tx, engine, &mut payment, &landings, at, finalized)?;
                chores_due |= !payment.kind.is_purchase();
                swept += payment
                    .detail
                    .moved
                    .filter(|_| payment.kind == PaymentKind::Sweep)
                    .unwrap_or_default();
                any_unfinal |= payment.state == PaymentState::Confirmed;
            }
        }
        if balance > before + swept {
            let (link, at) = (engine.link(&network)?, engine.now());
            *link.last_deposit.lock() =
                Some(Deposit { amount: balance - before - swept, network, at });
        }
        Ok((chores_due, any_unfinal))
    });
    let (chores_due, any_unfinal) = booked.await?;
    decided.iter().for_each(|id| _ = link.watched.lock().remove(id));
    link.reach_block(head.number);
    if chores_due {
        link.chores_due.notify_one();
    }
    progress.scanned = scanned;
    link.has_unfinal.fetch_or(any_unfinal, Ordering::Relaxed);
    progress.behind = late? || scanned < head.number;
    Ok(())
}

/// What the contract calls among `verdicts` did to the account's tokens.
async fn trade_results(
    engine: &Engine,
    link: &Link,
    verdicts: &[Verdict],
) -> Result<HashMap<PaymentId, BTreeMap<Address, I256>>> {
    let mut results = HashMap::<_, BTreeMap<_, I256>>::new();
    for Verdict { id, landings, .. } in verdicts {
        let calls =
            link.watched.lock().get(id).map(|watched| watched.calls.clone()).unwrap_or_default();
        let transactions: BTreeSet<B256> =
            landings.iter().take(calls.len()).flatten().map(|landing| landing.tx).collect();
        for tx in transactions.into_iter().filter(|tx| !tx.is_zero()) {
            let totals = results.entry(*id).or_default();
            for (token, change) in link.node.balance_changes(tx, engine.account(), &calls).await? {
                totals
                    .entry(token)
                    .and_modify(|total| *total = total.saturating_add(change))
                    .or_insert(change);
            }
        }
    }
    Ok(results)
}

/// Gives the landings in the next stretch of blocks, and the last block of it.
async fn scan(
    link: &Link,
    progress: &mut Progress,
    open: &[(PaymentId, Watched)],
    head: Block,
) -> Result<(HashMap<Proof, Landing>, u64)> {
    let Some(oldest) = open.iter().map(|(_, watched)| watched.from_block).min() else {
        return Ok((HashMap::new(), head.number));
    };
    let overlap = RESCAN_BLOCKS.min(progress.scan_blocks / 2);
    let first = progress.scanned.max(oldest).min(head.number).saturating_sub(overlap);
    let last = head.number.min(first + progress.scan_blocks - 1);
    let proofs: Vec<Proof> =
        open.iter().flat_map(|(_, watched)| watched.proofs.iter().copied()).collect();
    let found = link.node.landings(proofs, first..=last).await;
    if let Err(purser_chain::Error::Refused { .. }) = found {
        if progress.scan_blocks > MIN_SCAN_BLOCKS {
            link.poll_within(link.network.poll_interval);
        }
        progress.scan_blocks = (progress.scan_blocks / 2).max(MIN_SCAN_BLOCKS);
    } else if last < head.number {
        progress.scan_blocks = (progress.scan_blocks + 1).min(MAX_SCAN_BLOCKS);
    }
    Ok((found?, last))
}

/// A payment fails only if its deadline has passed and it is unused, both at one safe block.
/// Also gives whether more are ready to be decided.
async fn decide_overdue(
    link: &Link,
    mut overdue: Vec<(PaymentId, Watched)>,
    scan_blocks: u64,
) -> Result<(Vec<Verdict>, bool)> {
    if overdue.is_empty() {
        return Ok((Vec::new(), false));
    }
    let safe = link.node.block(BlockTag::Safe).await?;
    overdue.retain(|(_, watched)| watched.deadline <= safe.timestamp);
    let more = overdue.len() > CHECKS_PER_PASS;
    let checks = overdue.into_iter().take(CHECKS_PER_PASS).map(|(id, watched)| async move {
        let mut landings = Vec::new();
        for proof in &watched.proofs {
            let used = link.node.is_used(*proof, safe.number.into()).await?;
            landings.push(if used {
                Some(locate(link, *proof, &watched, safe, scan_blocks).await)
            } else {
                None
            });
        }
        Ok::<_, crate::Error>(Verdict { id, landings, at: safe })
    });
    Ok((stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).try_collect().await?, more))
}

/// Finds the transaction of a proof that the scan missed. Without it, the payment still counts as paid.
async fn locate(
    link: &Link,
    proof: Proof,
    watched: &Watched,
    safe: Block,
    scan_blocks: u64,
) -> Landing {
    const MAX_QUERIES: u64 = 32;
    let start = watched.from_block.saturating_sub(RESCAN_BLOCKS);
    for first in (0..MAX_QUERIES)
        .map(|query| start + query * scan_blocks)
        .take_while(|first| *first <= safe.number)
    {
        let found =
            link.node.landings([proof], first..=safe.number.min(first + scan_blocks - 1)).await;
        if let Some(landing) = found.ok().and_then(|mut found| found.remove(&proof)) {
            return landing;
        }
    }
    Landing {
        tx: B256::ZERO,
        block: Block { timestamp: watched.deadline.saturating_sub(1), ..safe },
    }
}

/// Makes payments in finalized blocks final, and reopens those whose block is gone.
/// Gives the lowest such block.
async fn check_finality(
    engine: &Arc<Engine>,
    link: &Arc<Link>,
    finalized: u64,
) -> Result<Option<u64>> {
    // Cleared before the read, so that a payment which is booked meanwhile sets it again.
    link.has_unfinal.store(false, Ordering::Relaxed);
    let blocks = engine.store.read(|db| payments::unfinal_blocks(db, link.name()));
    link.has_unfinal.fetch_or(!blocks.as_ref().is_ok_and(Vec::is_empty), Ordering::Relaxed);
    let mut blocks = blocks?;
    let Some(&(newest, newest_hash)) = blocks.last() else {
        return Ok(None);
    };
    // A reorg takes the newest block first, so one look tells whether the unfinalized ones need any.
    if link.node.block(newest.into()).await?.hash == newest_hash {
        blocks.retain(|(number, _)| *number <= finalized);
    } else {
        blocks.reverse();
    }
    let checks = blocks.into_iter().take(CHECKS_PER_PASS).map(|(number, hash)| async move {
        Ok::<_, crate::Error>((number, hash, link.node.block(number.into()).await?.hash == hash))
    });
    let checked: Vec<_> =
        stream::iter(checks).buffer_unordered(CHECKS_AT_ONCE).try_collect().await?;
    let lowest_lost =
        checked.iter().filter(|(.., stands)| !stands).map(|(number, ..)| *number).min();
    let link = Arc::clone(link);
    let booked = engine.write(move |tx, engine| {
        for (_, hash, stands) in
            checked.into_iter().filter(|(number, _, stands)| !stands || *number <= finalized)
        {
            for mut payment in Payment::confirmed_in_block(tx, link.name(), hash)? {
                if stands {
                    payment.enter(PaymentState::Final, engine.now());
                    payment.save(tx)?;
                    continue;
                }
                books::unsettle(tx, engine, &mut payment)?;
                engine.review_after(tx);
            }
        }
        Ok(())
    });
    booked.await.map(|()| lowest_lost)
}

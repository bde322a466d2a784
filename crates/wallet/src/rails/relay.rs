//! Prices calls with the relayer or the gas key, and sends them once they are in the books.

use std::sync::Arc;
use std::time::Duration;

use purser_chain::contracts::USUAL_FEE_COLLECTOR;
use purser_chain::{
    Address, B256, Bundle, Execution, Proof, Quote, Redemption, Relayer, TaskStatus, Transaction,
    Upgrade, authority,
};
use purser_core::wallets::Submitter;
use purser_core::{Code, PaymentId, PaymentState, Refusal, UnixTime, Usdc};

use super::Signer;
use super::gas::{self, GasQuote};
use crate::engine::Engine;
use crate::link::Link;
use crate::store::payments::Payment;
use crate::{Error, Result, reconcile};

/// Long enough for a busy chain; short, because a lost payment holds its budget until then.
const LEAF_LIFE_SECS: u64 = 120;
const MAX_QUOTES: usize = 4;
const SEND_PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(4)];
const STATUS_PAUSES: [Duration; 3] =
    [Duration::from_secs(3), Duration::from_secs(7), Duration::from_secs(20)];

pub(crate) struct Plan {
    pub calls: Vec<(Signer, Execution)>,
    pub fee_payer: Signer,
    pub upgrade: Option<Upgrade>,
    pub max_fee: Usdc,
    /// Whether a relayer's fee above that is a reason to use the gas key, rather than to ask the owner.
    pub must_go: bool,
}

/// Signed, but not yet seen by anyone.
pub(crate) struct Priced {
    bundle: Bundle,
    route: Route,
    pub fee: Usdc,
    pub deadline: UnixTime,
}

enum Route {
    Relayer(Quote),
    GasKey(Box<GasQuote>),
}

impl Priced {
    /// One for each call, then the fee's. The gas key takes no fee, so its sends have no such leg.
    pub fn proofs(&self) -> Vec<Proof> {
        self.bundle
            .redemptions
            .iter()
            .map(|redemption| Proof::Leaf(redemption.chain[0].hash()))
            .collect()
    }
}

pub(crate) async fn price(engine: &Arc<Engine>, link: &Arc<Link>, plan: &Plan) -> Result<Priced> {
    // A deadline must be in the chain's time, which a wallet that has just woken does not know.
    reconcile::freshen(engine, link, 2 * crate::link::IDLE_POLL, Duration::from_secs(5)).await;
    let deadline = link.clock.now() + LEAF_LIFE_SECS;
    let Some(relayer) = &link.relayer else {
        return by_gas_key(engine, link, plan, deadline).await;
    };
    let may_use_gas = link.network.submitter == Submitter::Auto;
    if may_use_gas
        && link.shuns_relayer()
        && let Ok(priced) = by_gas_key(engine, link, plan, deadline).await
    {
        return Ok(priced);
    }
    match by_relayer(link, relayer, plan, deadline).await {
        Err(Error::FeeTooHigh(fee)) if !plan.must_go => {
            *link.last_dear_fee.lock() = fee;
            Err(Error::FeeTooHigh(fee))
        }
        // The gas key simulates for itself, so it also catches a relayer that lies about a revert.
        Err(error) if may_use_gas => {
            by_gas_key(engine, link, plan, deadline).await.map_err(|_| error)
        }
        priced => priced,
    }
}

fn redeem(
    link: &Link,
    signer: &Signer,
    execution: Execution,
    redeemer: Address,
    deadline: UnixTime,
) -> Redemption {
    let rules = authority::leaf(&execution, deadline);
    signer.redemption(execution, rules, redeemer, link.network.chain_id)
}

impl Plan {
    fn bundle(
        &self,
        link: &Link,
        redeemer: Address,
        fee: Option<(Address, Usdc)>,
        deadline: UnixTime,
    ) -> Bundle {
        let fee = fee.map(|(collector, fee)| {
            (&self.fee_payer, Execution::transfer(link.network.usdc, collector, fee))
        });
        let calls = self.calls.iter().map(|(signer, call)| (signer, call.clone())).chain(fee);
        let redemptions =
            calls.map(|(signer, call)| redeem(link, signer, call, redeemer, deadline)).collect();
        Bundle { redemptions, upgrade: self.upgrade.clone() }
    }
}

async fn by_relayer(
    link: &Link,
    relayer: &Relayer,
    plan: &Plan,
    deadline: UnixTime,
) -> Result<Priced> {
    let terms = relayer.terms().await?;
    let mut fee = terms.min_fee;
    for _ in 0..MAX_QUOTES {
        if fee > plan.max_fee {
            return Err(Error::FeeTooHigh(fee));
        }
        let bundle = plan.bundle(link, terms.target, Some((terms.fee_collector, fee)), deadline);
        let quote = relayer.estimate(&bundle).await?;
        if quote.fee <= fee {
            return Ok(Priced { bundle, route: Route::Relayer(quote), fee, deadline });
        }
        fee = quote.fee;
    }
    Err(Error::refused(Code::Unavailable, "The relayer raised its fee at every quote."))
}

async fn by_gas_key(
    engine: &Engine,
    link: &Link,
    plan: &Plan,
    deadline: UnixTime,
) -> Result<Priced> {
    let key = engine.gas_key()?;
    // An upgrade alone has no call to prove that it landed, so it pays a fee of nothing.
    let marker = plan
        .calls
        .is_empty()
        .then(|| (plan.fee_payer.pinned_payee().unwrap_or(USUAL_FEE_COLLECTOR), Usdc::ZERO));
    let bundle = plan.bundle(link, key.address(), marker, deadline);
    let quote = gas::quote(link, key, Transaction::redeeming(&bundle)).await?;
    Ok(Priced { bundle, route: Route::GasKey(Box::new(quote)), fee: Usdc::ZERO, deadline })
}

/// Whatever the relayer answers, the hold stays: it has the signatures, and can use them until the deadline.
pub(crate) async fn send(engine: &Arc<Engine>, link: &Link, id: PaymentId, priced: Priced) {
    link.hurry(id);
    let is_open = || link.watched.lock().contains_key(&id);
    let trouble = match (priced.route, &link.relayer) {
        (Route::GasKey(quote), _) => gas::submit(link, *quote, priced.deadline, is_open)
            .await
            .err()
            .map(|error| error.to_string()),
        (Route::Relayer(quote), Some(relayer)) => {
            let task_id = B256::random();
            let trouble =
                match submit(link, relayer, &priced.bundle, quote, priced.fee, task_id).await {
                    Err(error) => Some(error.to_string()),
                    Ok(()) => reported_failure(link, relayer, id, task_id).await,
                };
            if is_open() {
                link.shun_relayer();
            }
            trouble
        }
        (Route::Relayer(_), None) => None,
    };
    let Some(trouble) = trouble else { return };
    let noted = engine.write(move |tx, _| {
        let mut payment = Payment::load(tx, id)?;
        if payment.state == PaymentState::Sent {
            payment.detail.problem = Some(Refusal::new(
                Code::Unavailable,
                format!("It may not land, because {trouble}."),
            ));
            payment.save(tx)?;
        }
        Ok(())
    });
    if let Err(error) = noted.await {
        tracing::warn!("the relayer's answer to {id} was not noted: {error}");
    }
}

/// Repeats carry the same leaves and task id, so they cannot pay twice.
async fn submit(
    link: &Link,
    relayer: &Relayer,
    bundle: &Bundle,
    mut quote: Quote,
    fee: Usdc,
    task_id: B256,
) -> Result<()> {
    for pause in SEND_PAUSES {
        match relayer.send(bundle, &quote, task_id).await {
            Err(error) if error.is_quote_expired() => {
                quote = relayer.estimate(bundle).await?;
                if quote.fee > fee {
                    return Err(Error::FeeTooHigh(quote.fee));
                }
            }
            Err(error) if error.is_passing() => tokio::time::sleep(link.scaled(pause)).await,
            answer => return Ok(answer?),
        }
    }
    Ok(relayer.send(bundle, &quote, task_id).await?)
}

/// Asks after a payment that is slow to land, so that its caller can be told why.
async fn reported_failure(
    link: &Link,
    relayer: &Relayer,
    id: PaymentId,
    task_id: B256,
) -> Option<String> {
    for pause in STATUS_PAUSES {
        tokio::time::sleep(link.scaled(pause)).await;
        if !link.watched.lock().contains_key(&id) {
            break;
        }
        if let Ok(TaskStatus::Failed(reason)) = relayer.status(task_id).await {
            return Some(format!("the relayer reports: {reason}"));
        }
    }
    None
}

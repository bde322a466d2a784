//! Prices calls with the relayer, and sends them once they are in the books.

use std::sync::Arc;
use std::time::Duration;

use purser_chain::{B256, Bundle, Execution, Proof, Quote, TaskStatus, Upgrade, authority};
use purser_core::{Code, PaymentId, PaymentState, Refusal, UnixTime, Usdc};

use super::Signer;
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
}

/// Signed, but not yet seen by anyone.
pub(crate) struct Priced {
    bundle: Bundle,
    quote: Quote,
    pub fee: Usdc,
    pub deadline: UnixTime,
}

impl Priced {
    /// One for each call, then the fee's.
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
    let terms = link.relayer.terms().await?;
    let deadline = link.clock.now() + LEAF_LIFE_SECS;
    let redeem = |signer: &Signer, execution: Execution| {
        let rules = authority::leaf(&execution, deadline);
        signer.redemption(execution, rules, terms.target, link.network.chain_id)
    };
    let calls: Vec<_> =
        plan.calls.iter().map(|(signer, call)| redeem(signer, call.clone())).collect();
    let mut fee = terms.min_fee;
    for _ in 0..MAX_QUOTES {
        if fee > plan.max_fee {
            return Err(Error::FeeTooHigh(fee));
        }
        let fee_leg = redeem(
            &plan.fee_payer,
            Execution::transfer(link.network.usdc, terms.fee_collector, fee),
        );
        let bundle = Bundle {
            redemptions: [calls.clone(), vec![fee_leg]].concat(),
            upgrade: plan.upgrade.clone(),
        };
        let quote = link.relayer.estimate(&bundle).await?;
        if quote.fee <= fee {
            return Ok(Priced { bundle, quote, fee, deadline });
        }
        fee = quote.fee;
    }
    Err(Error::refused(Code::Unavailable, "The relayer raised its fee at every quote."))
}

/// Whatever the relayer answers, the hold stays: it has the signatures, and can use them until the deadline.
pub(crate) async fn send(engine: &Arc<Engine>, link: &Link, id: PaymentId, priced: Priced) {
    let task_id = B256::random();
    link.hurry(id);
    let trouble = match submit(link, priced, task_id).await {
        Err(error) => Some(error.to_string()),
        Ok(()) => reported_failure(link, id, task_id).await,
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
    Priced { bundle, mut quote, fee, .. }: Priced,
    task_id: B256,
) -> Result<()> {
    for pause in SEND_PAUSES {
        match link.relayer.send(&bundle, &quote, task_id).await {
            Err(error) if error.is_quote_expired() => {
                quote = link.relayer.estimate(&bundle).await?;
                if quote.fee > fee {
                    return Err(Error::FeeTooHigh(quote.fee));
                }
            }
            Err(error) if error.is_passing() => tokio::time::sleep(pause).await,
            answer => return Ok(answer?),
        }
    }
    Ok(link.relayer.send(&bundle, &quote, task_id).await?)
}

/// Asks after a payment that is slow to land, so that its caller can be told why.
async fn reported_failure(link: &Link, id: PaymentId, task_id: B256) -> Option<String> {
    for pause in STATUS_PAUSES {
        tokio::time::sleep(pause).await;
        if !link.watched.lock().contains_key(&id) {
            break;
        }
        if let Ok(TaskStatus::Failed(reason)) = link.relayer.status(task_id).await {
            return Some(format!("the relayer reports: {reason}"));
        }
    }
    None
}

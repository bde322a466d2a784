//! Hands a signed payment to the seller, and keeps whatever comes back.

use std::sync::Arc;
use std::time::Duration;

use purser_core::{Addr, Code, Host, PaymentId, Refusal, UnixTime};
use purser_x402::{Credentials, Response};

use super::Purchase;
use crate::Result;
use crate::engine::Engine;
use crate::store::contents::Content;
use crate::store::payments::{Delivery, Payment};
use crate::store::{Tx, sellers};

/// More would hold up other calls while it is written.
const MAX_SHORT_BYTES: usize = 64 * 1024;
const SAVE_PAUSE: Duration = Duration::from_secs(2);
const RESEND_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub(crate) async fn deliver(
    engine: &Arc<Engine>,
    id: PaymentId,
    purchase: &Purchase,
    credentials: Result<Credentials>,
) -> Result<()> {
    let answer = match credentials {
        Ok(credentials) => exchange(engine, purchase, &credentials).await,
        Err(error) => Err(error.into()),
    };
    let problem = match &answer {
        Ok(response) if response.is_success() => None,
        Ok(response) => {
            let said = purchase
                .offer
                .explain_rejection(response)
                .map(|words| format!(" In its own words: \"{words}\""));
            Some(format!(
                "The seller took the payment and answered {}.{}",
                response.status,
                said.unwrap_or_default()
            ))
        }
        Err(refusal) => {
            Some(format!("The seller may have the payment, but gave no answer. {refusal}"))
        }
    };
    // Any other 4xx is the request's fault, and must not let one agent pause a seller for all.
    let is_sellers_fault =
        answer.as_ref().map_or(true, |response| response.asks_payment() || response.status >= 500);
    let outcome = Outcome {
        id,
        content: answer.ok().map(Content::from).map(Arc::new),
        problem,
        is_sellers_fault,
        host: purchase.request.host(),
        payee: purchase.offer.to,
    };
    keep(engine, Arc::new(outcome)).await;
    Ok(())
}

struct Outcome {
    id: PaymentId,
    content: Option<Arc<Content>>,
    problem: Option<String>,
    is_sellers_fault: bool,
    host: Host,
    payee: Addr,
}

/// Callers get the goods once they are saved, or once that has failed, as on a full disk.
async fn keep(engine: &Engine, outcome: Arc<Outcome>) {
    let is_long = outcome.content.as_ref().is_some_and(|it| it.body.len() > MAX_SHORT_BYTES);
    let mut shown = None;
    loop {
        let (outcome, again, now) = (&outcome, Arc::clone(&outcome), engine.now());
        let save = move |tx: &Tx<'_>| again.save(tx, now);
        // The agent need not wait for the disk: marking the call answered syncs this moments later.
        let saved = match is_long {
            true => engine.store.write(save).await,
            false => engine.store.write_unsynced(save).await,
        };
        let goods = outcome.content.clone().filter(|_| outcome.problem.is_none());
        let is_first = shown.replace(engine.callers.hand_over(outcome.id, goods)).is_none();
        let Err(error) = saved else { return };
        if is_first {
            tracing::warn!("the seller's answer to {} waits to be saved: {error}", outcome.id);
        }
        tokio::time::sleep(SAVE_PAUSE).await;
    }
}

impl Outcome {
    fn save(&self, tx: &Tx<'_>, now: UnixTime) -> Result<()> {
        self.content.as_ref().map_or(Ok(()), |content| content.save(tx, self.id))?;
        match self.problem {
            None => sellers::record_delivery(tx, &self.host, self.payee)?,
            Some(_) if self.is_sellers_fault => sellers::record_failure(tx, &self.host, now)?,
            Some(_) => {}
        }
        let mut payment = Payment::load(tx, self.id)?;
        payment.detail.delivery =
            Some(if self.problem.is_none() { Delivery::Delivered } else { Delivery::NotDelivered });
        payment.detail.problem =
            self.problem.clone().map(|problem| Refusal::new(Code::Unavailable, problem));
        payment.save_detail(tx)
    }
}

/// Every resend carries the same signature, which can settle only once.
async fn exchange(
    engine: &Engine,
    purchase: &Purchase,
    credentials: &Credentials,
) -> Result<Response, Refusal> {
    let Purchase { request, offer, gate } = purchase;
    let policy = |host: &Host| gate.admit(host);
    let mut answer = engine.fetcher.fetch_with(request, credentials, &policy).await;
    if let Some(renamed) =
        answer.as_ref().ok().and_then(|response| offer.under_other_header(credentials, response))
    {
        let second = engine.fetcher.fetch_with(request, &renamed, &policy).await;
        // The first answer is the one that explains the mismatch.
        return if second.as_ref().is_ok_and(|response| !response.asks_payment()) {
            second
        } else {
            answer
        };
    }
    for pause in RESEND_PAUSES {
        if !offer.is_idempotent() || answer.as_ref().is_ok_and(|response| response.status < 500) {
            break;
        }
        tokio::time::sleep(pause).await;
        answer = engine.fetcher.fetch_with(request, credentials, &policy).await;
    }
    answer
}

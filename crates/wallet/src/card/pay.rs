//! The `pay` tool.

use std::sync::Arc;
use std::time::Duration;

use purser_core::decide::Decision;
use purser_core::request::{Pay, PayOptions};
use purser_core::view::PaymentView;
use purser_core::{Code, PaymentKind, Rail, Refusal};
use rusqlite::Connection;

use super::call::{Attendance, Call};
use super::{CardHandle, answer, link_for};
use crate::case::{Case, Cost};
use crate::engine::Engine;
use crate::store::Tx;
use crate::store::payments::Payment;
use crate::{Result, books, rails, reconcile};

const FUNDS_AGE: Duration = Duration::from_millis(100);
const FUNDS_PATIENCE: Duration = Duration::from_secs(3);

/// How a call ends, or the payment that it goes on to wait for.
pub(super) enum Outcome {
    Answer(Box<PaymentView>),
    Attend(Attendance),
}

impl Outcome {
    /// Ends a call that is refused or only a dry run. `None` if it goes on to be booked.
    pub fn unless_booked(
        call: &Call,
        case: &Case<'_>,
        payment: &Payment,
        cost: Cost,
        decision: Decision,
    ) -> Option<Self> {
        let ends_here = call.dry_run || matches!(decision, Decision::Refuse(_));
        ends_here.then(|| Self::Answer(Box::new(answer::quote(case, payment, cost, decision))))
    }
}

impl CardHandle {
    pub async fn pay(&self, request: Pay, options: PayOptions) -> Result<PaymentView> {
        if request.amount.is_zero() {
            return Err(Refusal::invalid("amount", "must be more than zero").into());
        }
        if self.engine.links.iter().any(|link| link.network.usdc == request.to.0) {
            return Err(
                Refusal::invalid("to", "is the USDC token itself, where money is lost").into()
            );
        }
        if request.to.0 == self.engine.account() {
            return Err(Refusal::invalid("to", "is the wallet's own account").into());
        }
        let network = match request.network.as_deref().filter(|name| !name.trim().is_empty()) {
            Some(name) => self.engine.link(name)?,
            None if self.engine.links.len() == 1 => self.engine.main_link(),
            None => link_for(&self.engine, &self.terms()?, None)?,
        };
        let network = network.name().to_owned();
        let arguments = [
            ("to", &*request.to.to_string()),
            ("amount", &request.amount.to_string()),
            ("network", &network),
        ];
        let call = Call::new(self, PaymentKind::Pay, options, &arguments)?;
        let order = Arc::new(Order { call, request, network });

        let outcome = self.with_fresh_funds(|| async {
            // A refusal needs no write, so it does not queue behind other payments' commits.
            match self.engine.store.read(|db| order.judge(db, &self.engine).map(Result::err))? {
                Some(outcome) => Ok(outcome),
                None => {
                    let order = Arc::clone(&order);
                    self.engine.write(move |tx, engine| order.book(tx, engine)).await
                }
            }
        });
        self.conclude(&order.call, outcome.await?).await
    }

    /// Tries again after reading the chain, as funds may have come since the last poll.
    pub(super) async fn with_fresh_funds<F: Future<Output = Result<Outcome>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<Outcome> {
        match attempt().await? {
            Outcome::Answer(view) if view.code == Some(Code::InsufficientFunds) => {
                let link = self.engine.link(view.network.as_deref().unwrap_or_default())?;
                reconcile::freshen(&self.engine, link, FUNDS_AGE, FUNDS_PATIENCE).await;
                attempt().await
            }
            outcome => Ok(outcome),
        }
    }

    pub(super) async fn conclude(&self, call: &Call, outcome: Outcome) -> Result<PaymentView> {
        match outcome {
            Outcome::Answer(view) => Ok(*view),
            Outcome::Attend(attendance) => answer::to_call(&self.engine, call, attendance).await,
        }
    }
}

struct Order {
    call: Call,
    request: Pay,
    network: String,
}

type Judged<'a> = Result<(Case<'a>, Payment, Cost), Outcome>;

impl Order {
    fn judge<'a>(&self, db: &'a Connection, engine: &'a Engine) -> Result<Judged<'a>> {
        let case = self.call.open_case(db, engine)?;
        if let Some(attendance) = self.call.earlier(&case, false)? {
            return Ok(Err(Outcome::Attend(attendance)));
        }
        let mut payment = self.call.draft(&case, &self.network)?;
        (payment.to, payment.amount) = (Some(self.request.to), self.request.amount);
        payment.detail.rail = Some(Rail::Transfer);
        let cost = Cost::direct(payment.amount, engine.link(&self.network)?.relayer.expected_fee());
        Ok(
            match Outcome::unless_booked(
                &self.call,
                &case,
                &payment,
                cost,
                case.judge(&payment, cost)?,
            ) {
                Some(outcome) => Err(outcome),
                None => Ok((case, payment, cost)),
            },
        )
    }

    /// Checks the card and all its ancestors and writes the hold, in one transaction.
    fn book(&self, tx: &Tx<'_>, engine: &Arc<Engine>) -> Result<Outcome> {
        let (case, mut payment, cost) = match self.judge(tx, engine)? {
            Ok(judged) => judged,
            Err(outcome) => return Ok(outcome),
        };
        if rails::admit(tx, engine, &case, &mut payment, cost)? {
            let legs = case.direct_legs(&payment, &case.grant(&payment)?, cost.fee)?;
            books::reserve(tx, &mut payment, legs, case.now)?;
            rails::drive(tx, engine, &payment);
        }
        Attendance::of_new(tx, engine, &case, &payment).map(Outcome::Attend)
    }
}

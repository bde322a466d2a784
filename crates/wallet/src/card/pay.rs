//! The `pay` and `execute` tools.

use std::sync::Arc;
use std::time::Duration;

use purser_chain::calls;
use purser_core::decide::Decision;
use purser_core::request::{Execute, Pay, PayOptions};
use purser_core::view::PaymentView;
use purser_core::{Addr, Code, PaymentKind, Rail, Status, Usdc};
use rusqlite::Connection;

use super::call::{Attendance, Call};
use super::{CardHandle, acting_card, answer, link_for};
use crate::case::{Case, Cost};
use crate::engine::Engine;
use crate::rails::{execute, relay, transfer};
use crate::store::Tx;
use crate::store::cards::Card;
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
        self.engine.check_transfer(request.to, Some(request.amount))?;
        let network = self.network_or_default(request.network.as_deref())?;
        let arguments = [
            ("to", &*request.to.to_string()),
            ("amount", &request.amount.to_string()),
            ("network", &network),
        ];
        let call = Call::new(self, PaymentKind::Pay, options, &arguments)?;
        self.place(Order {
            call,
            network,
            to: request.to,
            amount: request.amount,
            calls: Vec::new(),
        })
        .await
    }

    /// Runs up to five contract calls, all or none.
    pub async fn execute(&self, request: Execute, options: PayOptions) -> Result<PaymentView> {
        let network = self.network_or_default(request.network.as_deref())?;
        let card = self.engine.store.read(|db| {
            Card::load(
                db,
                acting_card(db, self.id, options.card_id.as_deref().filter(|id| !id.is_empty()))?,
            )
        })?;
        let calls =
            calls::encode(&request.calls, &card.terms.contract.ok_or_else(execute::no_contracts)?)?;
        let bytes = format!("{:?}", calls.iter().map(|call| &call.execution).collect::<Vec<_>>());
        let call = Call::new(
            self,
            PaymentKind::Execute,
            options,
            &[("calls", &bytes), ("network", &network)],
        )?;
        let (to, amount) = (
            calls[calls.len() - 1].decoded.target,
            calls::approved_usdc(&calls, self.engine.link(&network)?.network.usdc),
        );
        let order = Order { call, network, to, amount, calls };
        if order.call.dry_run { self.simulate(order).await } else { self.place(order).await }
    }

    /// A dry run of contract calls also asks the chain whether they would work.
    async fn simulate(&self, order: Order) -> Result<PaymentView> {
        let (engine, link) = (&self.engine, self.engine.link(&order.network)?);
        let (mut view, plan) = engine.store.read(|db| {
            let case = order.call.open_case(db, engine)?;
            let (payment, cost) = order.draft(&case)?;
            let view = answer::quote(&case, &payment, cost, case.judge(&payment, cost)?);
            let plan = (view.status == Status::Quote)
                .then(|| transfer::plan(&case, &payment, &case.grant(&payment)?));
            Ok((view, plan.transpose()?))
        })?;
        if let Some(plan) = plan {
            link.until_upgraded(&engine.store).await?;
            view.fee = Some(relay::price(engine, link, &plan).await?.fee);
        }
        view.calls = Some(order.calls.into_iter().map(|call| call.decoded).collect());
        Ok(view)
    }

    fn network_or_default(&self, named: Option<&str>) -> Result<String> {
        let link = match named.filter(|name| !name.trim().is_empty()) {
            Some(name) => self.engine.link(name)?,
            None if self.engine.links.len() == 1 => self.engine.main_link(),
            None => link_for(&self.engine, &self.terms()?, None)?,
        };
        Ok(link.name().to_owned())
    }

    async fn place(&self, order: Order) -> Result<PaymentView> {
        let order = Arc::new(order);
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

/// What goes straight from the account.
struct Order {
    call: Call,
    network: String,
    to: Addr,
    amount: Usdc,
    /// Empty for a plain transfer.
    calls: Vec<calls::Call>,
}

type Judged<'a> = Result<(Case<'a>, Payment, Cost), Outcome>;

impl Order {
    fn draft(&self, case: &Case<'_>) -> Result<(Payment, Cost)> {
        let mut payment = self.call.draft(case, &self.network)?;
        (payment.to, payment.amount) = (Some(self.to), self.amount);
        (payment.detail.rail, payment.detail.calls) = (Some(Rail::Transfer), self.calls.clone());
        Ok((payment, Cost::direct(self.amount, case.engine.link(&self.network)?.expected_fee())))
    }

    fn judge<'a>(&self, db: &'a Connection, engine: &'a Engine) -> Result<Judged<'a>> {
        let case = self.call.open_case(db, engine)?;
        if let Some(attendance) = self.call.earlier(&case, false)? {
            return Ok(Err(Outcome::Attend(attendance)));
        }
        let (payment, cost) = self.draft(&case)?;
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
            let legs = transfer::legs(&case, &payment, &case.grant(&payment)?, cost.fee)?;
            books::reserve(tx, &mut payment, legs, case.now)?;
            rails::drive(tx, engine, &payment);
        }
        Attendance::of_new(tx, engine, &case, &payment).map(Outcome::Attend)
    }
}

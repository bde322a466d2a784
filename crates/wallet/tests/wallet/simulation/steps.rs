//! What the agents and the owner do.

use std::time::Duration;

use serde_json::json;

use super::Checked;
use super::model::{Purchase, Simulation};
use super::rails::Order;
use crate::support::lifetime;

/// Well within the 15 minutes in which a call with no key joins its first payment.
const KEYLESS_RETRY_SECS: u64 = 600;
/// Issuing waits for a "revoke all" that may never land.
const ISSUE_PATIENCE: Duration = Duration::from_millis(200);
const LULL: Duration = Duration::from_millis(if cfg!(debug_assertions) { 15 } else { 3 });
const MAX_REQUESTS_AWAITED: u64 = 20;

impl Simulation {
    pub async fn step(&mut self) -> Checked {
        if !self.world.is_up().await {
            self.log.push("restart after a crash".to_owned());
            self.world.restart().await;
        }
        // Often the owner looks, which has the wallet read the chain and its time.
        if self.random.one_in(2) {
            let _ = self.world.attempt(json!("status")).await;
        }
        let card = self.random.index(self.cards.len());
        match self.random.within(0..=29) {
            0..=8 => {
                if self.random.one_in(2) {
                    self.set_trap();
                }
                let order =
                    self.random.pick(&self.cards[card].rails).order(&self.world, &mut self.random);
                let has_key = !self.random.one_in(3);
                self.buy(card, order, has_key).await?;
            }
            9..=11 => self.retry_all().await,
            12..=14 => self.answer_requests().await?,
            15 => self.stop("freeze", card).await?,
            16 => {
                let command = self.random.pick(&["revoke", "revoke_all"]);
                self.stop(command, card).await?;
            }
            17 => self.unfreeze(card).await,
            18 => self.issue().await,
            19 => self.issue_subcard(card).await,
            _ => self.inject_fault().await,
        }
        // The next step finds the wallet's own work anywhere from not begun to done.
        if !self.random.one_in(3) {
            self.let_wallet_work().await;
        }
        Ok(())
    }

    /// Waits until no request has begun or ended for a moment, or else for a number of requests, so
    /// that the wallet gets as far on a slow machine as on a fast one.
    pub async fn let_wallet_work(&self) {
        let (first, _) = self.world.front.traffic();
        let mut seen = None;
        loop {
            let (begun, open) = self.world.front.traffic();
            if (open == 0 && seen == Some(begun)) || begun > first + MAX_REQUESTS_AWAITED {
                return;
            }
            seen = Some(begun).filter(|_| open == 0);
            tokio::time::sleep(LULL).await;
        }
    }

    pub async fn buy(&mut self, card: usize, order: Order, has_key: bool) -> Checked {
        let (index, memo) = (self.purchases.len(), format!("purchase {}", self.purchases.len()));
        let options =
            json!({ "memo": memo, "idempotency_key": has_key.then_some(&memo), "wait_seconds": 0 });
        self.log.push(format!(
            "{memo}: card {card}, {} {}, key {has_key}",
            order.tool, order.arguments
        ));
        self.purchases.push(Purchase {
            card,
            order,
            options,
            since: self.skipped_secs,
            told: json!(null),
        });
        self.ask(index).await;
        let told = &self.purchases[index].told;
        if self.is_stopped(card) && told["payment_id"].is_string() {
            return Err(format!("promise 5: a stopped card answered {told}"));
        }
        Ok(())
    }

    /// Repeats every call that has had no final answer, as an impatient agent does.
    pub async fn retry_all(&mut self) {
        for index in 0..self.purchases.len() {
            let purchase = &self.purchases[index];
            let can_join =
                purchase.options["idempotency_key"].is_string() || self.is_recent(purchase).await;
            if can_join && !purchase.is_answered() {
                self.ask(index).await;
            }
        }
    }

    /// The wallet dates a payment by its own clock, which may not have heard of a jump yet.
    async fn is_recent(&self, purchase: &Purchase) -> bool {
        let sql = "SELECT min(created_at) FROM payments WHERE memo = ?";
        let memo = [purchase.options["memo"].as_str()];
        let dated: Option<u64> =
            self.world.database().query_one(sql, memo, |row| row.get(0)).unwrap();
        let now = self.world.chain.head().await.timestamp;
        self.skipped_secs - purchase.since < KEYLESS_RETRY_SECS
            && dated.is_none_or(|dated| now.saturating_sub(dated) < KEYLESS_RETRY_SECS)
    }

    async fn ask(&mut self, index: usize) {
        let Purchase { card, order, options, told, .. } = &mut self.purchases[index];
        *told = self.cards[*card]
            .agent
            .call(order.tool, order.arguments.clone(), options.clone())
            .await;
        self.log.push(format!(
            "purchase {index} is told {} {} {}",
            told["status"], told["payment_id"], told["code"]
        ));
    }

    async fn answer_requests(&mut self) -> Checked {
        let waiting = self.world.attempt(json!("approvals")).await.unwrap_or_default();
        for request in waiting.as_array().into_iter().flatten() {
            let id = &request["payment_id"];
            if self.random.one_in(4) {
                let denied = self
                    .world
                    .attempt(json!({ "deny": { "payment_id": id, "freeze": false } }))
                    .await;
                self.log.push(format!("deny {id}: {}", denied.is_ok()));
                continue;
            }
            let approved = self.world.click(request, false).await.is_ok();
            self.log.push(format!("approve {id}: {approved}"));
            let card = self.cards.iter().position(|card| request["card_id"] == card.agent.id);
            if approved && card.is_some_and(|card| self.is_stopped(card)) {
                return Err(format!("promise 5: {id} was approved on a stopped card"));
            }
        }
        Ok(())
    }

    /// Only a full disk or a crash excuses a stop that fails.
    pub async fn stop(&mut self, name: &str, card: usize) -> Checked {
        let is_for_all = name == "revoke_all";
        let command = if is_for_all {
            json!(name)
        } else {
            json!({ name: { "card": self.cards[card].agent.id } })
        };
        let outcome = self.world.attempt(command).await;
        self.log.push(format!("{name} {card}: {}", outcome.is_ok()));
        match outcome {
            Ok(_) if is_for_all => self.cards.iter_mut().for_each(|card| card.is_revoked = true),
            Ok(_) if name == "revoke" => self.cards[card].is_revoked = true,
            Ok(_) => self.cards[card].is_frozen = true,
            Err(_) if self.is_disk_full || !self.world.is_up().await => {}
            Err(refusal) => return Err(format!("promise 5: {name} failed: {refusal}")),
        }
        Ok(())
    }

    async fn unfreeze(&mut self, card: usize) {
        let command = json!({ "unfreeze": { "card": self.cards[card].agent.id } });
        if self.world.attempt(command).await.is_ok() {
            self.log.push(format!("unfreeze {card}"));
            self.cards[card].is_frozen = false;
        }
    }

    async fn issue(&mut self) {
        let (terms, rails) = self.new_terms().await;
        let prepared =
            self.world.prepare(json!({ "issue_card": { "name": "Card", "terms": terms } }));
        if let Ok(Ok(prompt)) = tokio::time::timeout(ISSUE_PATIENCE, prepared).await
            && let Ok(access) = self.world.confirm(&prompt, true).await
        {
            self.add_card(self.world.agent(&access), None, rails);
        }
    }

    async fn issue_subcard(&mut self, parent: usize) {
        let access = self.cards[parent].agent.ask_for_subcard(lifetime("0.25"), false).await;
        if access["token"].is_string() {
            self.add_card(
                self.world.agent(&access),
                Some(parent),
                self.cards[parent].rails.clone(),
            );
        }
    }
}

//! Compares the ledger with the chain.

use std::collections::BTreeMap;

use purser_chain::Address;
use purser_core::Usdc;
use serde_json::Value;

use super::{FEE_COLLECTOR, World, amount, comes_true};

/// What each address has received, without the zeros.
fn totals(transfers: impl IntoIterator<Item = (Address, Usdc)>) -> BTreeMap<Address, Usdc> {
    let mut totals = BTreeMap::new();
    for (to, amount) in transfers.into_iter().filter(|(_, amount)| !amount.is_zero()) {
        *totals.entry(to).or_default() += amount;
    }
    totals
}

fn payee(row: &Value) -> Address {
    let called = row["calls"].as_array().and_then(|calls| calls.last()).map(|call| &call["target"]);
    let to = called.unwrap_or(&row["to"]).as_str().and_then(|to| to.parse().ok());
    to.unwrap_or_default()
}

impl World {
    /// How the books differ from the chain. An open payment is a difference too.
    pub async fn compare_books(&self) -> Result<(), String> {
        self.refresh().await;
        let ledger = self.ledger().await;
        if let Some(open) = ledger.iter().find(|row| row["status"] == "pending") {
            return Err(format!("a payment stays open: {open}"));
        }
        // What a phone paid was never the account's.
        let ledger = Vec::from_iter(ledger.into_iter().filter(|row| row["rail"] != "phone"));
        let payers = ledger.iter().filter(|row| row["kind"] == "top_up").map(payee);
        let payers = Vec::from_iter(std::collections::BTreeSet::from_iter(payers));
        let senders = [&payers[..], &[self.account]].concat();
        let on_chain = totals(self.chain.transfers(&senders, self.first_block).await);

        let closed = ledger.iter().filter(|row| row["status"] != "approval_required");
        let fees = closed.map(|row| (FEE_COLLECTOR, amount(&row["fee"])));
        // A Visa purchase reaches the chain only as its settlement.
        let paid =
            ledger.iter().filter(|row| row["status"] == "confirmed" && row["kind"] != "visa");
        let sums = paid.map(|row| (payee(row), amount(&row["amount"]) + amount(&row["moved"])));
        let booked = totals(fees.chain(sums));
        if booked != on_chain {
            return Err(format!("the ledger has {booked:?}, and the chain {on_chain:?}"));
        }

        let (status, mut floats) = (self.status().await, Usdc::ZERO);
        for payer in payers {
            floats += self.chain.balance(payer).await;
        }
        let (shown, real) = (
            (amount(&status["balance"]), amount(&status["floats"])),
            (self.chain.balance(self.account).await, floats),
        );
        match shown == real {
            true => Ok(()),
            false => Err(format!("the balance and floats show as {shown:?}, and are {real:?}")),
        }
    }

    pub async fn assert_books(&self) {
        if !comes_true(async || self.compare_books().await.is_ok()).await {
            assert_eq!(self.compare_books().await, Ok(()));
        }
    }
}

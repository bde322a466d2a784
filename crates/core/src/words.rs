//! Terms in plain words.

use std::fmt::Display;

use crate::view::{Enforcer, TermLine};
use crate::{DAY_SECS, HOUR_SECS, Terms, UnixTime, WEEK_SECS};

const UNITS: [(u64, &str); 5] =
    [(WEEK_SECS, "week"), (DAY_SECS, "day"), (HOUR_SECS, "hour"), (60, "minute"), (1, "second")];

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// An exact length of time, to follow "every" or "any": `week`, `30 days`, `90 seconds`.
pub fn span(seconds: u64) -> String {
    let (unit, name) =
        UNITS.into_iter().find(|(unit, _)| seconds.is_multiple_of(*unit)).unwrap_or((1, "second"));
    if seconds == unit { name.to_owned() } else { counted(seconds / unit, name) }
}

/// A wait, rounded up: `3 days`, `5 minutes`.
pub fn roughly(seconds: u64) -> String {
    let (unit, name) =
        UNITS.into_iter().find(|(unit, _)| seconds >= 2 * unit).unwrap_or((1, "second"));
    counted(seconds.div_ceil(unit), name)
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// One line for each term, with who enforces it. `signed` is what the card's delegation was signed
/// for; a sub-card has none, and a term that was tightened since is the app's to keep.
pub fn describe(
    terms: &Terms,
    signed: Option<&Terms>,
    date: impl Fn(UnixTime) -> String,
) -> Vec<TermLine> {
    let app = Enforcer::App;
    let on_chain = signed.map(Terms::chain_enforced);
    let chain_if = |same: &dyn Fn(&Terms) -> bool| {
        if on_chain.as_ref().is_some_and(same) { Enforcer::Chain } else { app }
    };
    let mut lines = Vec::new();
    let mut say = |enforcer: Enforcer, text: String| lines.push(TermLine { text, enforcer });

    if let Some(period) = terms.period() {
        say(
            chain_if(&|signed| signed.period() == Some(period)),
            format!(
                "Spends up to {} USDC every {}, fees included",
                period.amount,
                span(period.seconds)
            ),
        );
    }
    if let Some(cap) = terms.lifetime() {
        say(
            chain_if(&|signed| signed.lifetime() == Some(cap)),
            format!("Spends up to {cap} USDC in all, fees included"),
        );
    }
    for rate in terms.rates() {
        say(app, format!("At most {} USDC in any {}", rate.amount, span(rate.seconds)));
    }
    if let Some(max) = terms.per_tx_max {
        say(app, format!("At most {max} USDC a payment"));
    }
    if terms.pay.is_some() {
        let merchants = terms.merchants.iter().flatten().map(ToString::to_string);
        let payees = list(merchants.chain(terms.hosts.iter().flatten().map(ToString::to_string)));
        let enforcer =
            chain_if(&|signed| signed.merchants.is_some() && signed.merchants == terms.merchants);
        match (terms.limits_payees(), payees.is_empty()) {
            (false, _) => say(app, "Pays anyone".to_owned()),
            (true, true) => say(enforcer, "Pays no one unless you approve".to_owned()),
            (true, false) => say(enforcer, format!("Pays only {payees}")),
        }
    }
    if let Some(contract) = &terms.contract {
        let enforcer = chain_if(&|signed| signed.contract == terms.contract);
        if contract.swap {
            say(
                enforcer,
                format!(
                    "Swaps USDC on Uniswap ({}), with the proceeds to your account",
                    list(&contract.targets)
                ),
            );
        } else {
            say(
                enforcer,
                format!("Calls {} on {}", list(&contract.selectors), list(&contract.targets)),
            );
            if !contract.tokens.is_empty() {
                say(
                    enforcer,
                    format!("Can approve the tokens {} to those contracts", list(&contract.tokens)),
                );
            }
        }
        match contract.per_trade_max {
            Some(max) => {
                say(enforcer, format!("Each call costs at most {max} USDC, apart from any budget"))
            }
            None => say(app, "Nothing limits what a call costs".to_owned()),
        }
    }
    if !terms.blocked_hosts.is_empty() {
        say(app, format!("Never pays {}", list(&terms.blocked_hosts)));
    }
    if let Some(uses) = terms.max_uses {
        say(
            chain_if(&|signed| signed.max_uses == Some(uses) && signed.counts_uses_exactly()),
            format!("Works {}", if uses == 1 { "once".to_owned() } else { counted(uses, "time") }),
        );
    }
    let chain = chain_if(&|signed| signed.expiry == terms.expiry);
    match terms.expiry {
        Some(expiry) => say(chain, format!("Expires {}", date(expiry))),
        None => say(chain, "Works until you revoke it".to_owned()),
    }
    if terms.allows_subcards() {
        say(app, "Can hand narrower sub-cards to other agents".to_owned());
    }
    let beyond = if terms.asks_over_limit() { "waits for your approval" } else { "is refused" };
    say(app, format!("A payment beyond these terms {beyond}"));
    lines
}

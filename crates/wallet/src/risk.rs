//! What a thief with every file and keychain entry, but no passphrase, could take.
//!
//! The figure is worked out from the caveats that were signed, not from the cards' terms.

use std::collections::HashMap;

use purser_chain::Rule;
use purser_chain::authority::GuardianPower;
use purser_core::terms::Window;
use purser_core::view::RiskLine;
use purser_core::{DAY_SECS, UnixTime, Usdc};
use rusqlite::Connection;

use crate::Result;
use crate::engine::Engine;
use crate::store::accounts::Account;
use crate::store::cards::{Card, CardId};
use crate::store::floats::Float;
use crate::store::grants::{Grant, Role};
use crate::store::tallies::Tally;

/// What a delegation lets its holder take.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reach {
    /// `None` where the chain sets no bound.
    pub now: Option<Usdc>,
    pub refill_per_day: Usdc,
}

#[derive(Default)]
pub(crate) struct Risk {
    pub total: Usdc,
    pub floats: Usdc,
    pub refill_per_day: Usdc,
    pub lines: Vec<RiskLine>,
}

/// `drawn_since` gives what has landed under the delegation since a time.
pub(crate) fn reach(
    role: Role,
    rules: &[Rule],
    now: UnixTime,
    drawn_since: impl Fn(UnixTime) -> Result<Usdc>,
) -> Result<Reach> {
    let nothing = Reach { now: Some(Usdc::ZERO), refill_per_day: Usdc::ZERO };
    if matches!(role, Role::Guardian(power) if power != GuardianPower::PayFees) {
        return Ok(nothing);
    }
    let (mut this_period, mut in_total, mut refill_per_day) = (None, None, Usdc::ZERO);
    for rule in rules {
        match *rule {
            Rule::Before(expiry) if expiry <= now => return Ok(nothing),
            Rule::PerPeriod { amount, seconds, start, .. } => {
                this_period =
                    Some(amount - drawn_since(Window { amount, seconds }.start(start, now))?);
                refill_per_day = amount.times(DAY_SECS).divided_by(seconds.max(1));
            }
            Rule::InTotal { amount, .. } => in_total = Some(amount - drawn_since(0)?),
            _ => {}
        }
    }
    let now = this_period.into_iter().chain(in_total).min();
    let beyond_now = in_total.map_or(refill_per_day, |total| total - now.unwrap_or_default());
    Ok(Reach { now, refill_per_day: refill_per_day.min(beyond_now) })
}

/// The cap of an allowance with these rules.
pub(crate) fn daily_cap(rules: &[Rule]) -> Usdc {
    let cap =
        |rule: &Rule| if let Rule::PerPeriod { amount, .. } = rule { Some(*amount) } else { None };
    rules.iter().find_map(cap).unwrap_or(Usdc::MAX)
}

pub(crate) fn reach_of(db: &Connection, grant: &Grant, now: UnixTime) -> Result<Reach> {
    let tally = Tally::load(db, grant.id)?;
    reach(grant.role, &grant.rules()?, now, |start| tally.spent_since(db, start))
}

/// What the chain will still give under `grant` once its open payments have landed.
pub(crate) fn undrawn(db: &Connection, grant: &Grant, now: UnixTime) -> Result<Usdc> {
    Ok(reach_of(db, grant, now)?.now.unwrap_or(Usdc::MAX) - Tally::load(db, grant.id)?.held)
}

/// Per network, the lesser of the balance and all authority that the chain still honours, plus the floats.
pub(crate) fn assess(db: &Connection, engine: &Engine) -> Result<Risk> {
    let (grants, floats) = (Grant::on_chain(db)?, Float::not_closed(db)?);
    let (mut risk, mut sources) = (Risk::default(), HashMap::<Source, (Usdc, Usdc)>::new());
    for link in &engine.links {
        let balance = Account::load(db, link.name())?.balance;
        let mut authority = Usdc::ZERO;
        for grant in grants.iter().filter(|grant| grant.network == link.name()) {
            let reach = reach_of(db, grant, link.clock.now())?;
            let amount = reach.now.unwrap_or(balance);
            let line = sources.entry(Source::of(grant)).or_default();
            *line = (line.0 + amount, line.1 + reach.refill_per_day);
            authority += amount;
            risk.refill_per_day += reach.refill_per_day;
        }
        risk.total += authority.min(balance);
    }
    for float in floats {
        let balance = float.level(db)?.balance;
        sources.entry(float.card.map_or(Source::Approvals, Source::Card)).or_default().0 += balance;
        risk.floats += balance;
    }
    risk.total += risk.floats;

    let mut sources: Vec<_> = sources
        .into_iter()
        .filter(|(_, (amount, refill))| !(*amount + *refill).is_zero())
        .collect();
    sources.sort_by_key(|(source, (amount, _))| (std::cmp::Reverse(*amount), *source));
    for (source, (amount, refill_per_day)) in sources {
        let (card_id, label) = match source {
            Source::Card(card) => Card::label(db, card).map(|(id, name)| (Some(id), name))?,
            Source::Allowance => (None, "One-click allowance".to_owned()),
            Source::Approvals => (None, "Approved payments".to_owned()),
            Source::Guardian => (None, "Guardian's fees".to_owned()),
        };
        risk.lines.push(RiskLine { label, card_id, amount, refill_per_day });
    }
    Ok(risk)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Source {
    Card(CardId),
    Allowance,
    Approvals,
    Guardian,
}

impl Source {
    fn of(grant: &Grant) -> Self {
        match (grant.role, grant.card) {
            (Role::Card, Some(card)) => Self::Card(card),
            (Role::Allowance, _) => Self::Allowance,
            (Role::Guardian(_), _) => Self::Guardian,
            (Role::Card | Role::Approval, _) => Self::Approvals,
        }
    }
}

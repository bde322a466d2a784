//! The wallet at a glance.

use std::sync::Arc;
use std::time::Duration;

use purser_core::view::{Limits, WalletStatus};
use purser_core::{Addr, Usdc};
use rusqlite::Connection;

use crate::case::allowance_remaining;
use crate::engine::Engine;
use crate::store::accounts::Account;
use crate::store::cards::Card;
use crate::store::grants::{self, GrantState};
use crate::store::payments;
use crate::store::settings::{Allowance, Setting};
use crate::store::tallies::{Tally, WALLET};
use crate::{Result, reconcile, risk, views};

const STATUS_AGE: Duration = Duration::from_millis(100);
const STATUS_PATIENCE: Duration = Duration::from_millis(800);

/// Funds that have just come raise what is at risk, so the owner's view reads the chain first.
pub(super) async fn refresh(engine: &Arc<Engine>) {
    futures::future::join_all(
        engine
            .links
            .iter()
            .map(|link| reconcile::freshen(engine, link, STATUS_AGE, STATUS_PATIENCE)),
    )
    .await;
}

pub(super) fn view(db: &Connection, engine: &Engine) -> Result<WalletStatus> {
    let (risk, network) = (risk::assess(db, engine)?, engine.main_link().name());
    let balance =
        engine.links.iter().map(|link| Account::balance(db, link.name())).sum::<Result<Usdc>>()?;
    let held = Tally::load(db, WALLET)?.held + Card::total_set_aside(db)?;
    let problems = engine.links.iter().map(|link| link.problems.lock().clone());
    Ok(WalletStatus {
        account: Addr(engine.account()),
        network: network.to_owned(),
        play_money: engine.sandbox_url.is_some(),
        balance,
        held,
        available: balance + risk.floats - held,
        floats: risk.floats,
        at_risk: risk.total,
        at_risk_refill_per_day: risk.refill_per_day,
        at_risk_by_source: risk.lines,
        allowance: Allowance::load(db)?.daily_cap,
        allowance_remaining: allowance_remaining(db, network, engine.now(), Usdc::ZERO)?,
        approvals_waiting: payments::count_waiting(db, None)?.0,
        revoking_all: grants::any_in_state(db, GrantState::ToBump)?,
        problems: problems
            .flat_map(|problems| [problems.chain, problems.chores])
            .flatten()
            .collect(),
        limits: Limits::load(db)?,
        key_store: engine.vault.identity.key_store,
        mcp_url: views::mcp_url(engine.mcp_port),
        sandbox_url: engine
            .sandbox_url
            .as_ref()
            .map(|url| url.as_str().trim_end_matches('/').to_owned()),
    })
}

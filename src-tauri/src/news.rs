//! Native notifications of funds that arrive, and of spending that Purser did not make.

use purser_core::PaymentId;
use purser_core::view::{PaymentView, WalletStatus};
use purser_core::wallets::Deposit;
use tauri::async_runtime::spawn;
use tokio::sync::oneshot;

use crate::action::Action;
use crate::notification::{self, Question};
use crate::protocol::arrival_words;
use crate::shell::Shell;
use crate::wording;

/// What the owner has been told about one wallet.
pub struct News {
    deposit: Option<Deposit>,
    /// The newest alarm. Dropping the sender closes its notification.
    alarm: Option<(PaymentId, oneshot::Sender<()>)>,
}

impl News {
    /// The sandbox's welcome is in before its wallet opens, and is no news.
    pub fn new(status: &WalletStatus) -> Self {
        Self { deposit: status.last_deposit.clone().filter(|_| status.play_money), alarm: None }
    }

    pub fn update(&mut self, shell: &Shell, status: &WalletStatus) {
        if let Some(deposit) =
            status.last_deposit.as_ref().filter(|it| self.deposit.as_ref() != Some(it))
        {
            notification::say(&arrival_words(deposit));
            self.deposit = Some(deposit.clone());
        }
        let newest = status.alarms.last().and_then(|alarm| Some((alarm.payment_id?, alarm)));
        if newest.map(|(id, _)| id) != self.alarm.as_ref().map(|(id, _)| *id) {
            self.alarm = newest.map(|(id, alarm)| {
                let (close, closed) = oneshot::channel();
                spawn(question(alarm).ask(shell.clone(), closed));
                (id, close)
            });
        }
    }
}

fn question(alarm: &PaymentView) -> Question {
    let source = alarm.card_name.as_deref().map_or("your account".to_owned(), wording::card_name);
    let (label, revoke) = match alarm.card_id.clone() {
        Some(card) => ("Revoke card", Action::Revoke(card)),
        None => ("Revoke all…", Action::AskToRevokeAll),
    };
    Question {
        summary: format!(
            "Unknown spending: {} USDC left {source}",
            alarm.amount.unwrap_or_default()
        ),
        lines: vec!["Purser did not send it. Someone may have this computer's keys.".to_owned()],
        buttons: vec![(label.to_owned(), revoke)],
        review: Action::Open,
    }
}

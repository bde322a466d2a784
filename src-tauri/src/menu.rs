//! The tray's menu as plain data, laid out so that a click lands on what the owner saw.
//!
//! A request keeps its rows while it waits, and for a while after it ends; new ones go below.
//! Whenever rows do move, the items that need arming are dead for a moment.

use std::time::{Duration, Instant};

use purser_core::decide::CardStatus;
use purser_core::view::{Approval, CardView};
use purser_core::words;

use crate::action::Action;
use crate::protocol::{ARMING_DELAY, wallet_name};
use crate::wording;

const MAX_REQUESTS: usize = 3;
const MAX_CARDS: usize = 12;
const ENDED_ROWS_STAY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Row {
    Text(String),
    Item { label: String, action: Action, enabled: bool },
    Submenu { label: String, rows: Vec<Row> },
    Separator,
}

impl Row {
    fn item(label: impl Into<String>, action: Action, enabled: bool) -> Self {
        Self::Item { label: label.into(), action, enabled }
    }

    /// The enabled action that has this id.
    pub fn find<'a>(rows: &'a [Self], id: &str) -> Option<&'a Action> {
        rows.iter().find_map(|row| match row {
            Self::Item { action, enabled: true, .. } if action.id() == id => Some(action),
            Self::Submenu { rows, .. } => Self::find(rows, id),
            _ => None,
        })
    }

    fn actions(rows: &[Self]) -> Vec<Action> {
        let of_row = |row: &Self| match row {
            Self::Item { action, .. } => vec![action.clone()],
            Self::Submenu { rows, .. } => Self::actions(rows),
            Self::Text(_) | Self::Separator => Vec::new(),
        };
        rows.iter().flat_map(of_row).collect()
    }

    fn disarm(rows: &mut [Self]) {
        for row in rows {
            match row {
                Self::Item { action, enabled, .. } => *enabled &= !action.needs_arming(),
                Self::Submenu { rows, .. } => Self::disarm(rows),
                Self::Text(_) | Self::Separator => {}
            }
        }
    }
}

struct Slot {
    request: Approval,
    /// Set once the request has ended.
    leaves_at: Option<Instant>,
}

#[derive(Default)]
pub struct Layout {
    /// The phone's health.
    pub phone: Option<Row>,
    play_money: bool,
    slots: Vec<Slot>,
    /// Every item, top to bottom. A change here means that something moved.
    order: Vec<Action>,
    arms_at: Option<Instant>,
}

impl Layout {
    pub fn of_wallet(play_money: bool) -> Self {
        Self { play_money, ..Self::default() }
    }

    pub fn rows(&mut self, waiting: &[Approval], cards: &[CardView], now: Instant) -> Vec<Row> {
        self.seat(waiting, now);
        let wallet = Row::item(wallet_name(self.play_money), Action::ShowWallet, true);
        let mut rows = vec![wallet, Row::Separator];
        rows.extend(self.slots.iter().flat_map(request_rows));
        if !self.slots.is_empty() {
            let count = words::counted(waiting.len() as u64, "request");
            rows.extend([
                Row::item(format!("Review {count}…"), Action::Review(None), !waiting.is_empty()),
                Row::item("Deny all", Action::DenyAll, !waiting.is_empty()),
                Row::Separator,
            ]);
        }
        rows.extend(card_rows(cards));
        rows.extend(self.phone.iter().flat_map(|phone| [phone.clone(), Row::Separator]));
        let any = |worst| cards.iter().any(|card| card.status <= worst);
        rows.extend([
            Row::item("Freeze all", Action::FreezeAll, any(CardStatus::Active)),
            Row::item("Revoke all…", Action::AskToRevokeAll, !cards.is_empty()),
            Row::Separator,
            Row::item("Open Purser", Action::Open, true),
            Row::item("Quit Purser", Action::Quit, true),
        ]);

        let order = Row::actions(&rows);
        if order != self.order {
            self.order = order;
            self.arms_at = Some(now + ARMING_DELAY);
        }
        self.arms_at.take_if(|arms_at| *arms_at <= now);
        if self.arms_at.is_some() {
            Row::disarm(&mut rows);
        }
        rows
    }

    /// When the rows change next by time alone.
    pub fn next_change(&self) -> Option<Instant> {
        self.slots.iter().filter_map(|slot| slot.leaves_at).chain(self.arms_at).min()
    }

    fn seat(&mut self, waiting: &[Approval], now: Instant) {
        for slot in &mut self.slots {
            match waiting.iter().find(|request| request.payment_id == slot.request.payment_id) {
                Some(request) => slot.request = request.clone(),
                None => _ = slot.leaves_at.get_or_insert(now + ENDED_ROWS_STAY),
            }
        }
        self.slots.retain(|slot| slot.leaves_at.is_none_or(|leaves_at| now < leaves_at));
        for request in waiting {
            let seated =
                self.slots.iter().any(|slot| slot.request.payment_id == request.payment_id);
            if !seated && self.slots.len() < MAX_REQUESTS {
                self.slots.push(Slot { request: request.clone(), leaves_at: None });
            }
        }
    }
}

fn request_rows(Slot { request, leaves_at }: &Slot) -> Vec<Row> {
    let waits = leaves_at.is_none();
    let second = if waits { wording::payee(request) } else { "No longer waiting".to_owned() };
    let mut rows = vec![Row::Text(wording::headline(request)), Row::Text(second)];
    rows.extend(Action::answers(request).map(|(label, action)| Row::item(label, action, waits)));
    rows.push(Row::Separator);
    rows
}

/// Root cards only: agents make sub-cards, and must not be able to keep the menu moving.
/// Labels hold no amounts, because redrawing closes an open menu on some desktops.
fn card_rows(cards: &[CardView]) -> Vec<Row> {
    let is_listed =
        |card: &&CardView| card.parent_id.is_none() && card.status <= CardStatus::Frozen;
    let submenu = |card: &CardView| {
        let id = || card.card_id.clone();
        let frozen = card.status == CardStatus::Frozen;
        let suffix = if frozen { " (frozen)" } else { "" };
        let rows = vec![
            Row::item("Freeze", Action::Freeze(id()), !frozen),
            Row::item("Unfreeze", Action::Unfreeze(id()), frozen),
            Row::item("Show card…", Action::ShowCard(id()), true),
            Row::Separator,
            Row::item("Rotate token", Action::Rotate(id()), true),
            Row::item("Revoke for good", Action::Revoke(id()), true),
        ];
        Row::Submenu { label: wording::card_name(&card.name) + suffix, rows }
    };
    let mut rows: Vec<Row> =
        cards.iter().rev().filter(is_listed).take(MAX_CARDS).map(submenu).collect();
    if rows.is_empty() {
        rows.push(Row::Text("No cards".to_owned()));
    }
    rows.push(Row::Separator);
    rows
}

#[cfg(test)]
mod tests {
    use purser_core::{PaymentId, Usdc};
    use serde_json::json;

    use super::*;

    fn request(id: i64) -> Approval {
        serde_json::from_value(json!({
            "payment_id": PaymentId(id), "kind": "pay", "card_id": "card", "card_name": "Agent",
            "amount": "3", "fee": "0.01", "to": format!("0x{}", "11".repeat(20)),
            "network": "sandbox", "reasons": [], "payee": { "payments": 0, "total": "0" },
            "needs_passphrase": false, "created_at": 0, "lapses_at": 900,
        }))
        .unwrap()
    }

    fn approve(id: i64) -> Action {
        Action::Approve(PaymentId(id), Usdc::whole(3))
    }

    fn is_live(rows: &[Row], action: &Action) -> bool {
        Row::find(rows, &action.id()).is_some()
    }

    #[test]
    fn approving_waits_for_the_arming_delay_and_denying_does_not() {
        let (mut layout, start) = (Layout::default(), Instant::now());
        let rows = layout.rows(&[request(1)], &[], start);
        assert!(!is_live(&rows, &approve(1)));
        assert!(is_live(&rows, &Action::Deny(PaymentId(1))));

        let rows = layout.rows(&[request(1)], &[], layout.next_change().unwrap());
        assert!(is_live(&rows, &approve(1)));
        assert!(!is_live(&rows, &Action::Approve(PaymentId(1), Usdc::whole(4))));
        assert_eq!(layout.next_change(), None);
    }

    #[test]
    fn an_ended_request_keeps_its_rows_and_their_removal_disarms_the_rest() {
        let (mut layout, start) = (Layout::default(), Instant::now());
        let before = layout.rows(&[request(1), request(2)], &[], start);
        let after = layout.rows(&[request(2)], &[], start + ARMING_DELAY);
        assert_eq!(Row::actions(&before), Row::actions(&after));
        assert!(!is_live(&after, &approve(1)) && is_live(&after, &approve(2)));

        let moved = layout.rows(&[request(2)], &[], layout.next_change().unwrap());
        assert!(moved.len() < after.len() && !is_live(&moved, &approve(2)));
    }

    #[test]
    fn a_flood_neither_grows_the_menu_nor_keeps_it_disarmed() {
        let (mut layout, start) = (Layout::default(), Instant::now());
        let flood: Vec<_> = (1..=50).map(request).collect();
        let few = layout.rows(&flood[..MAX_REQUESTS], &[], start);
        let many = layout.rows(&flood, &[], start + ARMING_DELAY);
        assert_eq!(few.len(), many.len());
        assert!(is_live(&many, &approve(1)));
    }
}

//! A card drawn as a card, and the tree of its sub-cards.

use leptos::prelude::*;
use purser_core::decide::CardStatus;
use purser_core::view::CardView;
use purser_core::{Usdc, text, words};

use super::{newest_few, pill};
use crate::format;
use crate::route::Route;
use crate::store::Cards;

const COLOURS: usize = 5;
const SUBCARDS_AT_FIRST: usize = 4;
/// The meter turns amber once 80% is spent.
const LOW_PERCENT: u64 = 20;

/// The limit that the meter shows: the period's if there is one.
struct Budget {
    left: Usdc,
    of: Usdc,
    span: String,
}

impl Budget {
    fn of(card: &CardView) -> Option<Self> {
        let (of, left, span) = match card.terms.period() {
            Some(period) => {
                let span = format!("every {}", words::span(period.seconds));
                (period.amount, card.remaining_this_period, span)
            }
            None => (card.terms.lifetime()?, card.remaining_lifetime, "in all".to_owned()),
        };
        Some(Self { left: left?, of, span })
    }

    fn percent_left(&self) -> u64 {
        self.left.times(100).atoms().checked_div(self.of.atoms()).unwrap_or(0).min(100)
    }

    fn draw(self) -> impl IntoView {
        let percent = self.percent_left();
        view! {
            <p class="card-left">
                <b>{format::money(self.left)}</b>
                {format!(" left of {} {}", format::money(self.of), self.span)}
            </p>
            <div
                class="meter"
                class:low={percent <= LOW_PERCENT}
                role="meter"
                aria-label="Budget left"
                aria-valuemin="0"
                aria-valuemax="100"
                aria-valuenow=percent
            >
                <div style:width=format!("{percent}%") />
            </div>
        }
    }
}

/// For a card with no budget to draw.
fn calls_left(card: &CardView) -> Option<impl IntoView + use<>> {
    let contract = card.terms.contract.as_ref().filter(|_| card.terms.pay.is_none())?;
    let noun = if contract.swap { "swap" } else { "use" };
    let left =
        card.uses_remaining.map_or("Contract calls".to_owned(), |uses| words::counted(uses, noun));
    let each = contract.per_trade_max.map(|max| format!(" of up to {}", format::money(max)));
    Some(
        view! { <p class="card-left"><b>{left}</b>{each}{card.uses_remaining.map(|_| " left")}</p> },
    )
}

fn next_event(card: &CardView) -> String {
    match (card.status, card.period_resets_at, card.terms.expiry) {
        (CardStatus::Revoked, ..) if card.live_on_chain => "Still live on-chain".to_owned(),
        (CardStatus::Revoked, ..) => format!("Spent {} of its budget", format::usdc(card.spent)),
        (CardStatus::Expired, _, Some(expiry)) => format!("Expired {}", format::day(expiry)),
        (_, Some(reset), expiry) if expiry.is_none_or(|expiry| reset < expiry) => {
            format!("Resets {}", format::moment(reset))
        }
        (_, _, Some(expiry)) => format!("Expires {}", format::moment(expiry)),
        _ => "No expiry".to_owned(),
    }
}

#[component]
pub fn CardFace(card: Memo<CardView>) -> impl IntoView {
    let id = card.get_untracked().card_id;
    // Neighbours differ, and a card keeps its colour because no card is ever deleted.
    let roots = untrack(|| Cards::get().ids(|card| card.parent_id.is_none()));
    let colour = roots.iter().position(|root| *root == id).unwrap_or(COLOURS - 1) % COLOURS;
    move || {
        let card = card.get();
        let (badge, class) = match (card.status, card.uses_remaining) {
            (CardStatus::Active, Some(0)) => ("Used up", "ended"),
            (CardStatus::Active, _) if card.terms.is_single_use() => ("Single use", "active"),
            (CardStatus::Active, _) => ("USDC", "active"),
            (CardStatus::Frozen, _) => (format::card_status(card.status).0, "frozen"),
            (ended, _) => (format::card_status(ended).0, "ended"),
        };
        let float = (!card.float.is_zero()).then(|| format!("Float {}", format::money(card.float)));
        view! {
            <div class=format!("card-face colour-{colour} {class}")>
                <div class="card-top">
                    <bdi class="card-name">{text::visible(&card.name)}</bdi>
                    <span class="card-state">{badge}</span>
                </div>
                <div class="chip" />
                {Budget::of(&card).filter(|_| class != "ended").map(Budget::draw)}
                {calls_left(&card).filter(|_| class != "ended")}
                <div class="card-foot"><span>{next_event(&card)}</span><span>{float}</span></div>
            </div>
        }
    }
}

#[component]
pub fn SubcardTree(parent: String) -> AnyView {
    let cards = Cards::get();
    let branch = move |id: String| {
        let line = move |card: Memo<CardView>| {
            let state = move || {
                let card = card.get();
                match (card.status, card.available) {
                    (CardStatus::Active, Some(left)) => {
                        format!("{} left", format::money(left)).into_any()
                    }
                    (status, _) => pill(format::card_status(status)).into_any(),
                }
            };
            view! {
                <a href=Route::Card(card.get_untracked().card_id).to_string()>
                    <bdi>{move || text::visible(&card.read().name)}</bdi>
                    <span>{state}</span>
                </a>
            }
        };
        view! { <li>{cards.follow(id.clone(), line)}<SubcardTree parent=id /></li> }
    };
    let children = Memo::new(move |_| cards.children(&parent));
    view! {
        <Show when=move || !children.read().is_empty()>
            <ul class="tree" aria-label="Sub-cards">
                {newest_few(children, SUBCARDS_AT_FIRST, branch)}
            </ul>
        </Show>
    }
    .into_any()
}

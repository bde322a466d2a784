//! Payments, newest first, a page at a time.

use leptos::prelude::*;
use purser_core::command::Command;
use purser_core::view::{CardView, LedgerPage, PaymentView};
use purser_core::{PaymentId, Status, text};

use crate::format;
use crate::route::Route;
use crate::store::{Cards, Store, follow};
use crate::widgets::{Empty, PageHeader, icon, pill};

const PAGE_SIZE: u32 = 50;
const MEMO_CHARS: usize = 80;

#[component]
pub fn LedgerScreen() -> impl IntoView {
    let cards = Cards::get();
    let chosen = RwSignal::new(String::new());
    let option = move |id: String| {
        let name = cards.find(&id).map(|card| text::visible(&card.name));
        view! { <option value=id>{name}</option> }
    };
    let roots = move || cards.ids(|card: &CardView| card.parent_id.is_none());
    let payments = move || {
        let card = Some(chosen.get()).filter(|id| !id.is_empty());
        view! { <Payments card page_size=PAGE_SIZE paged=true /> }
    };
    view! {
        <PageHeader title="Ledger">
            <div class="actions">
                <select aria-label="Card" bind:value=chosen>
                    <option value="">"All cards"</option>
                    <For each=roots key=String::clone children=option />
                </select>
            </div>
        </PageHeader>
        {payments}
    }
}

#[component]
pub fn Payments(card: Option<String>, page_size: u32, paged: bool) -> impl IntoView {
    // The cursor of each page that was turned to; the first page has none.
    let cursors = RwSignal::new(Vec::<PaymentId>::new());
    let page = Store::get().watch(move || Command::Ledger {
        card: card.clone(),
        cursor: cursors.read().last().copied(),
        limit: page_size,
    });
    follow(page, move |page: Memo<LedgerPage>| {
        let older =
            move || page.read().next_cursor.filter(|next| cursors.read().last() != Some(next));
        let has_pages = move || paged && (older().is_some() || !cursors.read().is_empty());
        let nothing_yet = || {
            view! {
                <Empty glyph=icon::LIST title="No payments yet">
                    "Connect an agent to a card, and each payment appears here as it happens."
                </Empty>
            }
        };
        view! {
            <div class="panel flush">
                <Show when=move || !page.read().payments.is_empty() fallback=nothing_yet>
                    <table class="ledger">
                        <thead>
                            <tr>
                                <th>"Time"</th>
                                <th>"Card"</th>
                                <th>"Payee"</th>
                                <th>"State"</th>
                                <th class="number">"USDC"</th>
                            </tr>
                        </thead>
                        <tbody>
                            <For
                                each=move || page.get().payments
                                key=|it| (it.payment_id, format::finality(it), format::payment_status(it), it.amount, it.fee)
                                children=row
                            />
                        </tbody>
                    </table>
                </Show>
            </div>
            <footer class="actions" hidden=move || !has_pages()>
                <span class="hint">{move || format!("Page {}", cursors.read().len() + 1)}</span>
                <button disabled=move || cursors.read().is_empty() on:click=move |_| _ = cursors.write().pop()>
                    "Newer"
                </button>
                <button
                    disabled=move || older().is_none()
                    on:click=move |_| {
                        let next = older();
                        cursors.write().extend(next);
                    }
                >
                    "Older"
                </button>
            </footer>
        }
    })
}

fn row(payment: PaymentView) -> impl IntoView {
    let link = payment.payment_id.map(|id| Route::Payment(id).to_string());
    let memo = payment.memo.as_deref().map(|memo| {
        view! { <small>"Agent: “"<bdi>{text::excerpt(memo, MEMO_CHARS)}</bdi>"”"</small> }
    });
    let moved = payment.moved.filter(|_| payment.status != Status::Failed);
    let moved = moved.map(|moved| view! { <small>{format::money(moved)}" moved"</small> });
    let amount = payment.amount.filter(|amount| !amount.is_zero()).map(format::money);
    let fee = payment.fee.filter(|fee| !fee.is_zero());
    let is_void = matches!(payment.status, Status::Denied | Status::Expired | Status::Failed);
    view! {
        <tr>
            <td class="time">{payment.created_at.map(format::moment)}<small>{format::finality(&payment)}</small></td>
            <td><bdi>{payment.card_name.as_deref().map(text::visible)}</bdi></td>
            <td><a href=link>{format::payee(&payment)}</a>{memo}{moved}</td>
            <td>{pill(format::payment_status(&payment))}</td>
            <td class="number" class:void=is_void>
                <b>{amount}</b>
                {fee.map(|fee| view! { <small>{format::money(fee)}" fee"</small> })}
            </td>
        </tr>
    }
}

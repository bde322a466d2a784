//! What the wallet's forms share.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use leptos::task::spawn_local;
use purser_core::command::Command;
use purser_core::{Code, Refusal, Secret};
use serde::de::DeserializeOwned;

use super::href;
use crate::input::needed;
use crate::ipc;
use crate::route::{Route, WalletPage};
use crate::store::{Store, Wallet};
use crate::widgets::{FieldErrors, TextField};

/// A form that sends one command at a time, and shows a refusal beside its field.
#[derive(Clone, Copy)]
pub struct Form {
    store: Store,
    errors: FieldErrors,
    busy: RwSignal<bool>,
}

impl Form {
    pub fn provide() -> Self {
        Self { store: Store::get(), errors: FieldErrors::provide(), busy: RwSignal::new(false) }
    }

    /// The handler for a form's `submit`.
    pub fn sends<T: DeserializeOwned>(
        self,
        read: impl Fn() -> Result<Command, Refusal>,
        then: impl FnOnce(T) + Copy + 'static,
    ) -> impl Fn(SubmitEvent) {
        move |event| {
            event.prevent_default();
            self.errors.clear();
            self.store.notice.set(None);
            match read() {
                Ok(command) => self.send(command, then),
                Err(refusal) => self.errors.show(refusal),
            }
        }
    }

    pub fn send<T: DeserializeOwned>(self, command: Command, then: impl FnOnce(T) + 'static) {
        self.busy.set(true);
        spawn_local(async move {
            match ipc::run(command).await {
                Ok(reply) => then(reply),
                Err(refusal) if self.busy.is_disposed() => self.store.report(refusal),
                Err(refusal) if refusal.code == Code::WrongPassphrase => {
                    self.errors.show(Refusal { field: Some("passphrase".to_owned()), ..refusal });
                }
                Err(refusal) => self.errors.show(refusal),
            }
            self.busy.try_set(false);
            self.store.changed.notify();
        });
    }

    pub fn button(self, verb: &'static str) -> impl IntoView {
        let words = move || if self.busy.get() { "Working…" } else { verb };
        view! { <button class="primary" disabled=self.busy>{words}</button> }
    }
}

pub fn secret(field: &str, typed: RwSignal<String>) -> Result<Secret, Refusal> {
    let typed = Some(typed.get_untracked()).filter(|typed| !typed.is_empty());
    needed(field, typed.map(Secret::from))
}

#[component]
pub fn PassphraseField(value: RwSignal<String>) -> impl IntoView {
    let play_money = Wallet::get().part(|status| status.play_money);
    move || {
        let hint =
            if play_money.get() { "This is play money, so it is “sandbox”." } else { "" };
        view! { <TextField id="passphrase" label="Passphrase" secret=true value hint /> }
    }
}

/// Leads to a restore, which only the main window can do.
#[component]
pub fn ForgotPassphrase() -> impl IntoView {
    let route = Store::get().route.get_untracked();
    let in_main_window = !matches!(route, Route::ApprovalWindow(_) | Route::Consent);
    let is_real = Wallet::get().part(|status| !status.play_money);
    move || {
        (in_main_window && is_real.get()).then(|| {
            view! { <a class="forgot" href=href(WalletPage::Restore)>"Forgot your passphrase?"</a> }
        })
    }
}

/// Typed twice, as a slip would lock the owner out.
#[derive(Clone, Copy)]
pub struct NewPassphrase {
    id: &'static str,
    typed: RwSignal<String>,
    again: RwSignal<String>,
}

impl NewPassphrase {
    pub fn new(id: &'static str) -> Self {
        Self { id, typed: RwSignal::default(), again: RwSignal::default() }
    }

    pub fn read(self) -> Result<Secret, Refusal> {
        let passphrase = secret(self.id, self.typed)?;
        if passphrase.expose() != self.again.read_untracked().as_str() {
            return Err(Refusal::invalid("again", "is not the same as the new passphrase"));
        }
        Ok(passphrase)
    }

    pub fn fields(self) -> impl IntoView {
        view! {
            <TextField id=self.id label="New passphrase" secret=true value=self.typed hint="Four random words make a good one." />
            <TextField id="again" label="New passphrase again" secret=true value=self.again />
        }
    }
}

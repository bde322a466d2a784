//! Creating, importing and restoring the real wallet.

use leptos::prelude::*;
use purser_core::command::Command;
use purser_core::view::KeyStoreKind;
use purser_core::wallets::{NetworkView, NewRealWallet, Opened, WalletsCommand};

use super::form::{Form, NewPassphrase, secret};
use super::network_fields::{NetworkDraft, NetworkFields, with_built_in};
use super::switching::{Switching, notes};
use crate::input::optional;
use crate::ipc;
use crate::protocol::{Recovery, Request};
use crate::store::Wallet;
use crate::widgets::{PageHeader, TextField, Toggle, code};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    New,
    Import,
    Restore,
}

#[component]
pub fn SetupPage(origin: Origin) -> impl IntoView {
    let switching = Switching::get();
    let key_file = Wallet::get().part(|status| status.key_store == KeyStoreKind::File);
    let done = move |opened| switching.arrive(opened);
    with_built_in(move |built_in| setup_form(origin, built_in, key_file.get(), done))
}

/// For a wallet that cannot open.
#[component]
pub fn RestoreAtStartup(showing: RwSignal<bool>) -> impl IntoView {
    let restored = RwSignal::new(None::<Opened>);
    let done = move |opened| restored.set(Some(opened));
    let body = move || {
        match restored.get() {
        None => with_built_in(move |built_in| setup_form(Origin::Restore, built_in, false, done)).into_any(),
        Some(opened) => view! {
            <section class="panel stack"><h2>"Your wallet is back"</h2>{code(opened.account)}</section>
            {notes(opened.notes)}
            <footer class="actions">
                <button class="primary" on:click=|_| ipc::tell(Request::Recover(Recovery::Restore))>"Open it"</button>
            </footer>
        }
        .into_any(),
    }
    };
    view! {
        <main class="page">
            <PageHeader title="Restore your wallet">
                <div class="actions" hidden=move || restored.read().is_some()>
                    <button on:click=move |_| showing.set(false)>"Cancel"</button>
                </div>
            </PageHeader>
            {body}
        </main>
    }
}

fn setup_form(
    origin: Origin,
    built_in: Vec<NetworkView>,
    key_file: bool,
    done: impl FnOnce(Opened) + Copy + 'static,
) -> AnyView {
    let form = Form::provide();
    let (phrase, backup) = (RwSignal::<String>::default(), RwSignal::<String>::default());
    let (passphrase, key_file) = (NewPassphrase::new("passphrase"), RwSignal::new(key_file));
    let network = match origin {
        Origin::Restore => NetworkDraft::searching(built_in),
        Origin::New | Origin::Import => NetworkDraft::new(built_in, None),
    };
    let read = move || {
        let wallet = Box::new(NewRealWallet {
            secret: (origin != Origin::New).then(|| secret("phrase", phrase)).transpose()?,
            passphrase: passphrase.read()?,
            networks: Vec::from_iter(network.read()?),
            key_store: if key_file.get_untracked() {
                KeyStoreKind::File
            } else {
                KeyStoreKind::Keychain
            },
        });
        Ok(Command::Wallets(match origin {
            Origin::Restore => {
                WalletsCommand::Restore { wallet, backup: optional("backup", backup)? }
            }
            Origin::New | Origin::Import => WalletsCommand::Create(wallet),
        }))
    };
    let (verb, about) = match origin {
        Origin::New => (
            "Create wallet",
            "Purser makes a new account, and shows its recovery phrase next. Have pen and paper ready.",
        ),
        Origin::Import => (
            "Import wallet",
            "Cards draw on this account's USDC, and the first one upgrades it to a smart account. For one that Purser has used before, restore it instead.",
        ),
        Origin::Restore => (
            "Restore wallet",
            "Your phrase brings the money back, under a new passphrase. Without a backup, every card is revoked and its float comes home. With one, your ledger and cards come back, the cards frozen.",
        ),
    };
    view! {
        <form class="stack" on:submit=form.sends(read, done)>
            <section class="panel form-grid">
                <p class="wide lead">{about}</p>
                <Show when=move || origin != Origin::New>
                    <div class="wide">
                        <TextField id="phrase" label="Recovery phrase or private key" multiline=true value=phrase />
                    </div>
                </Show>
                <Show when=move || origin == Origin::Restore>
                    <div class="wide">
                        <TextField id="backup" label="Backup file" placeholder="None" value=backup hint="Its full path." />
                    </div>
                </Show>
                {passphrase.fields()}
                <div class="wide">
                    <Toggle label="Keep the keys in a file" value=key_file hint="For a computer with no keychain. Your key stays sealed with the passphrase." />
                </div>
            </section>
            <section class="panel"><NetworkFields draft=network /></section>
            <footer class="actions">{form.button(verb)}</footer>
        </form>
    }
    .into_any()
}

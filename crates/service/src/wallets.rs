//! Making, restoring and switching between the real wallet and play money.

use std::path::PathBuf;

use purser_core::command::Command;
use purser_core::decide::CardStatus;
use purser_core::view::{CardAccess, CardView, Surface, WalletStatus};
use purser_core::wallets::{LeftCard, NewRealWallet, Opened, WalletKind, Wallets, WalletsCommand};
use purser_core::{Code, Refusal, Secret, Terms};
use purser_wallet::Owner;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::open::wallet_folder;
use crate::service::State;
use crate::{Service, StartError};

impl Service {
    pub(crate) async fn wallets(
        &self,
        command: WalletsCommand,
        surface: Surface,
        passphrase: Option<Secret>,
    ) -> Result<Value, Refusal> {
        let mut state = self.0.state.lock().await;
        let real = wallet_folder(&self.0.home, WalletKind::Real)?;
        Ok(match command {
            WalletsCommand::Show => {
                json!(Wallets {
                    open: state.open.as_ref().map(|open| open.kind),
                    real_exists: purser_wallet::exists(&real)
                })
            }
            WalletsCommand::Switch { to } => {
                json!(self.switch(&mut state, to, async || Ok(Vec::new())).await?)
            }
            WalletsCommand::Create(new) => {
                let phrase = purser_wallet::create(&real, *new).await.map_err(StartError::from)?;
                json!(Opened {
                    phrase,
                    ..self.switch(&mut state, WalletKind::Real, async || Ok(Vec::new())).await?
                })
            }
            WalletsCommand::Restore { wallet, backup } => {
                json!(self.restore(&mut state, real, *wallet, backup).await?)
            }
            WalletsCommand::Reconnect { from, card } => {
                let left = state.left_behind.iter().find(|(left, _)| left.card_id == from);
                let (_, token) = left.ok_or_else(|| {
                    Refusal::invalid("from", "is not a card that the last switch left behind")
                })?;
                let owner = self.owner()?;
                owner.check_may_loosen(surface, passphrase).await?;
                let access = owner.adopt_token(card, token.clone()).await?;
                self.0.connections.rewrite(&from, &access).await?;
                json!(access)
            }
        })
    }

    async fn restore(
        &self,
        state: &mut State,
        folder: PathBuf,
        new: NewRealWallet,
        backup: Option<PathBuf>,
    ) -> Result<Opened, Refusal> {
        let (passphrase, resets) = (new.passphrase.clone(), backup.is_none());
        let lay = async || Ok(purser_wallet::restore(&folder, new, backup).await?);
        let mut opened = self.switch(state, WalletKind::Real, lay).await?;
        if let Some(open) = &state.open {
            opened.notes.extend(open.wallet.recover(passphrase, resets).await.map_err(|error| {
                let cause = Refusal::from(error);
                Refusal::new(cause.code, format!("The wallet is back, but its floats and old keys are not dealt with. {cause} Restore again once that is mended."))
            })?);
        }
        Ok(opened)
    }

    /// `prepare` runs while no wallet is open. On any failure, the wallet that was open is again.
    async fn switch(
        &self,
        state: &mut State,
        to: WalletKind,
        prepare: impl AsyncFnOnce() -> Result<Vec<String>, StartError>,
    ) -> Result<Opened, Refusal> {
        let before = state.open.as_ref().map(|open| (open.kind, open.wallet.owner()));
        // Switching to the open wallet offers again what the last switch left behind.
        let (mut left, mut notes) = (state.left_behind.clone(), Vec::new());
        if let Some((_, owner)) = before.as_ref().filter(|(kind, _)| *kind != to) {
            left = usable_cards(owner).await?;
            notes.extend(unfinished(owner).await?);
        }
        self.close(state).await;
        let opened = async {
            notes.extend(prepare().await?);
            let ready = self.open(state, to).await?;
            self.remember(to).map(|()| ready)
        };
        let ready = match (opened.await, before) {
            (Ok(ready), _) => ready,
            (Err(error), Some((kind, _))) => {
                return self.open(state, kind).await.and(Err(error)).map_err(Refusal::from);
            }
            (Err(error), None) => return Err(error.into()),
        };
        if let Some(gate) = state.open.as_ref().map(|open| open.wallet.card_gate()) {
            let is_usable = |token: &Secret| {
                gate.open(token.expose())
                    .is_ok_and(|card| card.is_some_and(|card| card.is_live().unwrap_or(false)))
            };
            left.retain(|(_, token)| !is_usable(token));
        }
        let cards_left_behind = left.iter().map(|(card, _)| card.clone()).collect();
        state.left_behind = left;
        Ok(Opened { wallet: to, account: ready.account, phrase: None, cards_left_behind, notes })
    }
}

async fn ask<T: DeserializeOwned>(owner: &Owner, command: Command) -> Result<T, Refusal> {
    purser_core::from_json(owner.run(command, Surface::Window).await?, Code::Unavailable)
}

async fn usable_cards(owner: &Owner) -> Result<Vec<(LeftCard, Secret)>, Refusal> {
    let mut usable = Vec::new();
    for card in ask::<Vec<CardView>>(owner, Command::Cards).await? {
        if card.parent_id.is_none()
            && card.status == CardStatus::Active
            && card.uses_remaining != Some(0)
        {
            let CardAccess { token, .. } =
                ask(owner, Command::Reveal { card: card.card_id.clone() }).await?;
            usable.push((
                LeftCard {
                    card_id: card.card_id,
                    name: card.name,
                    terms: Terms { networks: None, ..card.terms },
                },
                token,
            ));
        }
    }
    Ok(usable)
}

/// Nothing of a closed wallet moves, which matters when it is the real one.
async fn unfinished(owner: &Owner) -> Result<Option<String>, Refusal> {
    let status: WalletStatus = ask(owner, Command::Status).await?;
    let is_revoking = status.revoking_all
        || ask::<Vec<CardView>>(owner, Command::Cards).await?.iter().any(|card| card.live_on_chain);
    let note =
        "The real wallet has payments or revocations under way. They go on when you switch back.";
    Ok((!status.play_money && (is_revoking || !status.held.is_zero())).then(|| note.to_owned()))
}

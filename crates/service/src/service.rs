//! The one door for every surface, whichever wallet is open behind it.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use futures::future::BoxFuture;
use purser_core::command::Command;
use purser_core::view::Surface;
use purser_core::wallets::{Check, LeftCard, WalletCommand, WalletKind};
use purser_core::{Addr, Code, Refusal, Secret};
use purser_wallet::Owner;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::connections::Connections;
use crate::home::unusable;
use crate::open::{Open, wallet_folder};
use crate::{Config, StartError};

/// Present while the real wallet is the one that opens at the start.
const REAL_MARKER: &str = "open";

const CHANGE_PAUSE: std::time::Duration = std::time::Duration::from_millis(10);

/// Checks the tray and notifications, which only the desktop app can.
pub type DesktopProbe = Box<dyn Fn() -> BoxFuture<'static, Vec<Check>> + Send + Sync>;

#[derive(Clone)]
pub struct Service(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub home: PathBuf,
    pub connections: Connections,
    pub state: Mutex<State>,
    /// Apart from `state`, so that no command waits for a switch.
    owner: watch::Sender<Option<Owner>>,
    changes: watch::Sender<()>,
    desktop_probe: OnceLock<DesktopProbe>,
}

#[derive(Default)]
pub(crate) struct State {
    pub config: Config,
    pub open: Option<Open>,
    /// What the last switch left in the other wallet, with each card's token.
    pub left_behind: Vec<(LeftCard, Secret)>,
    /// Kept through a switch, so that agents keep their address.
    port: Option<TcpListener>,
    relay_changes: Option<AbortOnDropHandle<()>>,
}

/// Where a wallet that has just opened can be reached.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Ready {
    pub mcp_url: String,
    pub account: Addr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox_url: Option<String>,
    #[serde(skip)]
    pub(crate) port: u16,
}

impl Service {
    pub(crate) fn new(home: &Path) -> Self {
        Self(Arc::new(Shared {
            home: home.to_owned(),
            connections: Connections::new(home),
            state: Mutex::default(),
            owner: watch::Sender::new(None),
            changes: watch::Sender::new(()),
            desktop_probe: OnceLock::new(),
        }))
    }

    /// `passphrase` is for the command line, where all that loosens a limit or shows a token takes it.
    pub async fn run(
        &self,
        command: Command,
        surface: Surface,
        passphrase: Option<Secret>,
    ) -> Result<Value, Refusal> {
        if let Command::Wallets(command) = command {
            return self.wallets(command, surface, passphrase).await;
        }
        if surface == Surface::CommandLine && self.owner().is_err() {
            // Whoever is opening or switching the wallet holds this. The window shows that itself.
            drop(self.0.state.lock().await);
        }
        let changes_networks = matches!(
            command,
            Command::Wallet(WalletCommand::SetNetwork { .. } | WalletCommand::RemoveNetwork { .. })
        );
        let is_doctor = matches!(command, Command::Wallet(WalletCommand::Doctor));
        let mut answer =
            self.0.connections.run(&self.owner()?, command, surface, passphrase).await?;
        if changes_networks {
            self.open(&mut *self.0.state.lock().await, WalletKind::Real).await?;
        }
        if let (true, Some(checks)) = (is_doctor, answer.as_array_mut()) {
            checks.extend(self.desktop_checks().await.iter().map(|check| json!(check)));
        }
        Ok(answer)
    }

    /// Fires whenever anything that a view shows may have changed, a switch of wallets included.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    pub fn set_desktop_probe(&self, probe: DesktopProbe) {
        let _ = self.0.desktop_probe.set(probe);
    }

    /// Sets how wallets are opened, without opening one.
    pub async fn configure(&self, config: Config) {
        self.0.state.lock().await.config = config;
    }

    /// Returns once everything is on disk.
    pub async fn stop(&self) {
        self.close(&mut *self.0.state.lock().await).await;
    }

    pub(crate) fn owner(&self) -> Result<Owner, Refusal> {
        let owner = self.0.owner.borrow().clone();
        owner.ok_or_else(|| {
            Refusal::new(Code::WalletLocked, "No wallet is open. Purser's window says why.")
        })
    }

    /// Opens the wallet that `config` names, or else the one that the owner last chose.
    pub(crate) async fn start(&self, config: Config) -> Result<Ready, StartError> {
        let chosen = if self.marker()?.exists() { WalletKind::Real } else { WalletKind::Sandbox };
        let (kind, mut state) = (config.wallet.unwrap_or(chosen), self.0.state.lock().await);
        self.close(&mut state).await;
        (state.config, state.port) = (config, None);
        self.open(&mut state, kind).await
    }

    pub(crate) async fn open(
        &self,
        state: &mut State,
        kind: WalletKind,
    ) -> Result<Ready, StartError> {
        self.close(state).await;
        let listener = state.port.take().map_or_else(|| listen(state.config.port), Ok)?;
        let listener = state.port.insert(listener);
        let port = listener.local_addr().map_err(StartError::Listen)?.port();
        let open = Open::start(&self.0.home, kind, &state.config, listener).await?;
        let sandbox_url =
            open.sandbox_url.as_ref().map(|url| url.as_str().trim_end_matches('/').to_owned());
        let ready = Ready {
            mcp_url: purser_wallet::mcp_url(port),
            account: open.wallet.account(),
            sandbox_url,
            port,
        };

        let (mut source, sink) = (open.wallet.owner().changes(), self.0.changes.clone());
        self.0.owner.send_replace(Some(open.wallet.owner()));
        state.open = Some(open);
        state.relay_changes = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            source.mark_changed();
            while source.changed().await.is_ok() {
                sink.send_replace(());
                // Under load the wallet changes thousands of times a second.
                tokio::time::sleep(CHANGE_PAUSE).await;
            }
        })));
        Ok(ready)
    }

    pub(crate) async fn close(&self, state: &mut State) {
        self.0.owner.send_replace(None);
        if let Some(open) = state.open.take() {
            open.close().await;
        }
    }

    /// Makes `kind` the wallet that opens at the start.
    pub(crate) fn remember(&self, kind: WalletKind) -> Result<(), StartError> {
        let marker = self.marker()?;
        let noted = match kind {
            WalletKind::Real => std::fs::write(&marker, ""),
            WalletKind::Sandbox if marker.exists() => std::fs::remove_file(&marker),
            WalletKind::Sandbox => Ok(()),
        };
        noted.map_err(unusable(&marker))
    }

    fn marker(&self) -> Result<PathBuf, StartError> {
        Ok(wallet_folder(&self.0.home, WalletKind::Real)?.with_file_name(REAL_MARKER))
    }

    async fn desktop_checks(&self) -> Vec<Check> {
        match self.0.desktop_probe.get() {
            Some(probe) => probe().await,
            None => vec![Check::new(
                "Tray and notifications",
                Ok("Not used without the desktop app; see `purser approvals`.".to_owned()),
                "",
            )],
        }
    }
}

pub(crate) fn listen(port: u16) -> Result<TcpListener, StartError> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener.map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => StartError::PortTaken { port },
        _ => StartError::Listen(error),
    })
}

//! Starts the wallet, its MCP port and its control socket, for the desktop app and `purser serve` alike.

mod connections;
mod control;
pub mod export;
mod home;
mod instance;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use purser_chain::{Network, Node};
use purser_core::view::KeyStoreKind;
use purser_core::{Addr, HostPattern};
use purser_sandbox::Sandbox;
use purser_wallet::{NewWallet, OpenError, Owner, Wallet};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

pub use purser_wallet::mcp_url;

pub use crate::connections::Connections;
pub use crate::control::{Client, raise};
pub use crate::home::default_home;
pub use crate::instance::{Instance, last_port};

/// Below 49152, where Windows reserves ports.
pub const DEFAULT_PORT: u16 = 4707;
pub const DEFAULT_RATE_LIMIT: u32 = 1_200;
pub const SANDBOX_PASSPHRASE: &str = "sandbox";
const FIRST_READ_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Config {
    /// Zero picks a free one.
    pub port: u16,
    /// Calls for each card. Zero sets no limit.
    pub rate_limit_per_minute: u32,
    /// Hosts on private addresses that may serve OAuth clients' metadata documents.
    pub client_hosts: Vec<HostPattern>,
    /// A sandbox that runs elsewhere, in place of the embedded one.
    pub sandbox_url: Option<Url>,
    /// Where a new wallet keeps its keys. An existing one keeps them where they are.
    pub new_key_store: KeyStoreKind,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            port: DEFAULT_PORT,
            rate_limit_per_minute: DEFAULT_RATE_LIMIT,
            client_hosts: Vec::new(),
            sandbox_url: None,
            new_key_store: KeyStoreKind::Keychain,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "Purser is already running with this data folder. Quit it first, or set PURSER_HOME to another folder."
    )]
    AlreadyRunning,
    #[error(
        "Port {port} is taken by another program. Close that, or start Purser with --port and another number."
    )]
    PortTaken { port: u16 },
    #[error("The system keychain is locked. Unlock it, then try again.")]
    KeychainLocked,
    #[error("No system keychain answers. {}", if *.wallet_exists {
        "This wallet's keys are in it, so start it (GNOME Keyring, KWallet or KeePassXC) and try again."
    } else {
        "Start one (GNOME Keyring, KWallet or KeePassXC) and try again, or keep the keys in a file."
    })]
    KeychainMissing { wallet_exists: bool },
    #[error(transparent)]
    Wallet(OpenError),
    #[error(transparent)]
    Sandbox(#[from] purser_sandbox::Error),
    #[error("Purser cannot use {}: {source}", path.display())]
    Folder { path: PathBuf, source: std::io::Error },
    #[error("Purser finds no folder for its data. Set PURSER_HOME to one.")]
    NoHome,
    #[error("Purser cannot listen for agents: {0}")]
    Listen(std::io::Error),
}

impl From<OpenError> for StartError {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::KeychainLocked => Self::KeychainLocked,
            OpenError::KeychainMissing { wallet_exists, cause } => {
                tracing::warn!("the keychain does not answer: {cause}");
                Self::KeychainMissing { wallet_exists }
            }
            other => Self::Wallet(other),
        }
    }
}

/// A running wallet with its MCP port. Dropping it stops both.
pub struct Service {
    wallet: Wallet,
    port: u16,
    sandbox_url: Url,
    _mcp: AbortOnDropHandle<()>,
    _sandbox: Option<Sandbox>,
}

impl Service {
    async fn start(home: &Path, config: Config) -> Result<Self, StartError> {
        let (listener, port) = listen(config.port).await?;
        let (sandbox, sandbox_url) = match config.sandbox_url {
            Some(url) => (None, url),
            None => {
                let sandbox = start_sandbox(home, 0).await?;
                let url = Url::parse(sandbox.url())
                    .map_err(|error| StartError::Listen(std::io::Error::other(error)))?;
                (Some(sandbox), url)
            }
        };
        let network = Network::sandbox(&sandbox_url);
        let catalogue = purser_chain::http::under(&sandbox_url, "facilitator");
        let wallet = Wallet::open(purser_wallet::Config {
            folder: home::private_folder(&home.join("sandbox").join("wallet"))?,
            networks: vec![network.clone()],
            mcp_port: port,
            sandbox_url: Some(sandbox_url.clone()),
            catalogue,
            new_wallet: Some(NewWallet {
                key_store: config.new_key_store,
                passphrase: SANDBOX_PASSPHRASE.into(),
            }),
        })
        .await?;
        // A sandbox that does not answer shows among the wallet's problems.
        let _ = tokio::time::timeout(FIRST_READ_PATIENCE, welcome(&wallet, &network)).await;

        let options = purser_mcp::Options {
            rate_limit_per_minute: config.rate_limit_per_minute,
            client_hosts: config.client_hosts,
        };
        let server = purser_mcp::serve(listener, wallet.card_gate(), options);
        let mcp = tokio::spawn(async {
            if let Err(error) = server.await {
                tracing::error!("the MCP port closed: {error}");
            }
        });
        Ok(Self { wallet, port, sandbox_url, _mcp: AbortOnDropHandle::new(mcp), _sandbox: sandbox })
    }

    pub fn owner(&self) -> Owner {
        self.wallet.owner()
    }

    pub fn account(&self) -> Addr {
        self.wallet.account()
    }

    pub fn mcp_url(&self) -> String {
        purser_wallet::mcp_url(self.port)
    }

    pub fn sandbox_url(&self) -> &str {
        self.sandbox_url.as_str().trim_end_matches('/')
    }

    /// Returns once everything is on disk.
    pub async fn stop(self) {
        self.wallet.close().await;
    }
}

/// Runs the sandbox of the data folder `home`.
pub async fn start_sandbox(home: &Path, port: u16) -> Result<Sandbox, StartError> {
    let data_dir = Some(home::private_folder(&home.join("sandbox").join("chain"))?);
    Ok(Sandbox::start(purser_sandbox::Config { data_dir, port }).await?)
}

/// Warnings and errors go to standard error.
pub fn init_logging() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;

    // Libraries may log whole requests, and those can hold tokens.
    let own_only = Targets::new().with_target("purser", LevelFilter::WARN);
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr))
        .with(own_only)
        .try_init();
}

async fn listen(port: u16) -> Result<(TcpListener, u16), StartError> {
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            match error.kind() {
                std::io::ErrorKind::AddrInUse => StartError::PortTaken { port },
                _ => StartError::Listen(error),
            }
        })?;
    let port = listener.local_addr().map_err(StartError::Listen)?.port();
    Ok((listener, port))
}

/// The sandbox gives each address its play money once.
async fn welcome(wallet: &Wallet, network: &Network) {
    if let Ok(node) = Node::new(network) {
        let _ = node.request::<bool>("sandbox_welcome", (wallet.account().0,)).await;
    }
    let _ = wallet.refresh().await;
}

//! One process owns a data folder.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use tokio::sync::broadcast;

use crate::control::{self, Server};
use crate::home::{private_folder, unusable};
use crate::{Config, DEFAULT_PORT, Ready, Service, StartError};

const PORT_FILE: &str = "port";

/// The MCP port that the wallet in `home` has, or had when it last ran.
pub fn last_port(home: &Path) -> u16 {
    let noted = std::fs::read_to_string(control::folder(home).join(PORT_FILE));
    noted.ok().and_then(|port| port.parse().ok()).unwrap_or(DEFAULT_PORT)
}

/// The claim on a data folder. It answers on the control socket even before a wallet has opened,
/// so that a second launch can raise a window that says why.
pub struct Instance {
    home: PathBuf,
    control: Server,
    service: Service,
    /// The system releases it however the process ends.
    _lock: File,
}

impl Instance {
    pub async fn claim(home: &Path) -> Result<Self, StartError> {
        let folder = private_folder(&control::folder(home))?;
        let lock = File::create(folder.join("lock")).map_err(unusable(&folder))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(StartError::AlreadyRunning),
            locked => locked.map_err(|error| unusable(&folder)(error.into()))?,
        }
        crate::process::allow_more_files();
        let service = Service::new(home);
        let control = Server::listen(&folder, service.clone()).map_err(unusable(&folder))?;
        Ok(Self { home: home.to_owned(), control, service, _lock: lock })
    }

    /// May be called again after a failure.
    pub async fn start(&self, config: Config) -> Result<Ready, StartError> {
        let ready = self.service.start(config).await?;
        let port_file = control::folder(&self.home).join(PORT_FILE);
        std::fs::write(&port_file, ready.port.to_string()).map_err(unusable(&port_file))?;
        Ok(ready)
    }

    /// It can make or restore a wallet even while none is open.
    pub fn service(&self) -> Service {
        self.service.clone()
    }

    /// Fires when a second launch asks for the window.
    pub fn raise_requests(&self) -> broadcast::Receiver<()> {
        self.control.raise_requests()
    }
}

//! One process owns a data folder.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use tokio::sync::broadcast;

use crate::control::{self, Server};
use crate::home::{private_folder, unusable};
use crate::{Config, Service, StartError};

/// The claim on a data folder. It answers on the control socket even before a wallet has opened,
/// so that a second launch can raise a window that says why.
pub struct Instance {
    home: PathBuf,
    control: Server,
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
        let control = Server::listen(&folder).map_err(unusable(&folder))?;
        Ok(Self { home: home.to_owned(), control, _lock: lock })
    }

    /// May be called again after a failure.
    pub async fn start(&self, config: Config) -> Result<Service, StartError> {
        let service = Service::start(&self.home, config).await?;
        self.control.attach(service.owner());
        Ok(service)
    }

    /// Fires when a second launch asks for the window.
    pub fn raise_requests(&self) -> broadcast::Receiver<()> {
        self.control.raise_requests()
    }
}

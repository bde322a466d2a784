//! The local socket by which the command line reaches a running wallet: one line of JSON each way.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use interprocess::local_socket::tokio::prelude::*;
use interprocess::local_socket::tokio::{Listener, Stream};
use interprocess::local_socket::{GenericFilePath, ListenerOptions};
use purser_core::command::Command;
use purser_core::view::Surface;
use purser_core::{Code, Refusal, Secret};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{Semaphore, broadcast};
use tokio_util::codec::{Framed, LinesCodec};
use tokio_util::task::AbortOnDropHandle;

use crate::Service;

const MAX_REQUEST_BYTES: usize = 1024 * 1024;
/// None is timed out, as a command keeps its connection while the owner types.
const MAX_CONNECTIONS: usize = 256;
/// The shortest limit on a socket's path, macOS's.
const MAX_SOCKET_PATH_BYTES: usize = 103;
/// Holds the socket's path.
const POINTER_FILE: &str = "control";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Run { command: Box<Command>, passphrase: Option<Secret> },
    Raise,
}

pub(crate) fn folder(home: &Path) -> PathBuf {
    home.join("run")
}

pub(crate) struct Server {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
    _short_folder: Option<TempDir>,
}

struct Shared {
    service: Service,
    raise: broadcast::Sender<()>,
}

impl Server {
    /// The caller holds the lock on `folder`, which only the user can enter.
    pub fn listen(folder: &Path, service: Service) -> io::Result<Self> {
        let (path, short_folder) = socket_path(folder)?;
        // Left by a process that was killed.
        let _ = std::fs::remove_file(&path);
        let listener = ListenerOptions::new()
            .name(path.as_path().to_fs_name::<GenericFilePath>()?)
            .create_tokio()?;
        std::fs::write(folder.join(POINTER_FILE), path.to_string_lossy().as_bytes())?;
        let shared = Arc::new(Shared { service, raise: broadcast::Sender::new(1) });
        let task = AbortOnDropHandle::new(tokio::spawn(accept(listener, Arc::clone(&shared))));
        Ok(Self { shared, _task: task, _short_folder: short_folder })
    }

    pub fn raise_requests(&self) -> broadcast::Receiver<()> {
        self.shared.raise.subscribe()
    }
}

fn socket_path(folder: &Path) -> io::Result<(PathBuf, Option<TempDir>)> {
    if cfg!(windows) {
        return Ok((format!(r"\\.\pipe\purser-{}", purser_chain::B256::random()).into(), None));
    }
    let path = folder.join("control.sock");
    if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return Ok((path, None));
    }
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let short = builder.prefix("purser-").tempdir()?;
    Ok((short.path().join("control.sock"), Some(short)))
}

async fn accept(listener: Listener, shared: Arc<Shared>) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        match listener.accept().await {
            Ok(stream) => {
                let Ok(place) = Arc::clone(&places).try_acquire_owned() else { continue };
                let conversation = converse(stream, Arc::clone(&shared));
                tokio::spawn(async move {
                    conversation.await;
                    drop(place);
                });
            }
            // Out of file descriptors, most likely, which passes.
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}

async fn converse(stream: Stream, shared: Arc<Shared>) {
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_REQUEST_BYTES));
    while let Some(line) = lines.next().await {
        let reply = match line.map(Secret::from) {
            Ok(line) => shared.answer(&line).await,
            Err(error) => Err(Refusal::new(
                Code::InvalidRequest,
                format!("The request is not usable: {error}."),
            )),
        };
        if lines.send(serde_json::json!(reply).to_string()).await.is_err() {
            break;
        }
    }
}

impl Shared {
    async fn answer(&self, line: &Secret) -> Result<Value, Refusal> {
        match purser_core::from_json_text(line.expose(), Code::InvalidRequest)? {
            Request::Raise => Ok(self.raise.send(()).is_ok().into()),
            Request::Run { command, passphrase } => {
                self.service.run(*command, Surface::CommandLine, passphrase).await
            }
        }
    }
}

/// The command line's end of the socket.
pub struct Client(Framed<Stream, LinesCodec>);

impl Client {
    pub async fn connect(home: &Path) -> Result<Self, Refusal> {
        let connect = async {
            let path = std::fs::read_to_string(folder(home).join(POINTER_FILE))?;
            Stream::connect(path.to_fs_name::<GenericFilePath>()?).await
        };
        let stream = connect.await.map_err(|_| {
            let message = format!(
                "Purser is not running with the data folder {}. Start the app, or `purser serve`.",
                home.display()
            );
            Refusal::new(Code::Unavailable, message)
        })?;
        Ok(Self(Framed::new(stream, LinesCodec::new())))
    }

    pub async fn run<T: DeserializeOwned>(
        &mut self,
        command: Command,
        passphrase: Option<Secret>,
    ) -> Result<T, Refusal> {
        self.ask(&Request::Run { command: Box::new(command), passphrase }).await
    }

    async fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, Refusal> {
        let broken = |cause: &dyn std::fmt::Display| {
            Refusal::new(
                Code::Unavailable,
                format!("The running Purser gave no usable answer: {cause}."),
            )
        };
        let line = Secret::from(serde_json::to_string(request).map_err(|error| broken(&error))?);
        self.0.send(line.expose()).await.map_err(|error| broken(&error))?;
        let reply = self
            .0
            .next()
            .await
            .ok_or_else(|| broken(&"it has stopped"))?
            .map_err(|error| broken(&error))?;
        serde_json::from_str(&reply).map_err(|error| broken(&error))?
    }
}

/// Asks the running Purser to show its window. Gives false if it has none.
pub async fn raise(home: &Path) -> Result<bool, Refusal> {
    Client::connect(home).await?.ask(&Request::Raise).await
}

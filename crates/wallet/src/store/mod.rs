//! SQLite, with one writer. Writes that arrive together share one commit, and none is reported
//! before it is on disk.

pub(crate) mod accounts;
pub(crate) mod cards;
pub(crate) mod contacts;
pub(crate) mod contents;
pub(crate) mod floats;
pub(crate) mod grants;
pub(crate) mod payments;
pub(crate) mod phone_requests;
mod schema;
pub(crate) mod sealed;
pub(crate) mod sellers;
pub(crate) mod settings;
mod sql;
pub(crate) mod tallies;
pub(crate) mod visas;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use parking_lot::Mutex;
use purser_core::PaymentId;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{oneshot, watch};

pub(crate) use self::sql::{Json, Named, Query};
pub(crate) use self::writer::Tx;
use self::writer::{Job, Urgency, Writer};
use crate::{Error, OpenError, Result};

pub(crate) const DATABASE: &str = "wallet.sqlite";
const CACHED_STATEMENTS: usize = 128;

pub(crate) struct Store {
    path: PathBuf,
    jobs: mpsc::Sender<Job>,
    readers: Mutex<Vec<Connection>>,
    changes: watch::Sender<()>,
}

impl Store {
    pub fn open(
        path: &Path,
        on_payment_change: impl Fn(PaymentId) + Send + 'static,
    ) -> Result<Self, OpenError> {
        let mut db = connect(path, OpenFlags::default()).map_err(Error::from)?;
        schema::migrate(&mut db)?;
        let (jobs, queue) = mpsc::channel();
        let changes = watch::Sender::new(());
        let writer = Writer::new(db, queue, changes.clone(), Box::new(on_payment_change));
        std::thread::Builder::new().name("store".to_owned()).spawn(|| writer.run())?;
        Ok(Self { path: path.to_owned(), jobs, readers: Mutex::default(), changes })
    }

    /// Reads one snapshot on the calling thread, so it is for indexed look-ups only.
    pub fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.read_once(|db| {
            db.run("BEGIN", ())?;
            let result = read(db);
            db.run("COMMIT", ())?;
            result
        })
    }

    /// For a single statement, which is a snapshot by itself.
    pub fn read_once<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let pooled = self.readers.lock().pop();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = pooled.map_or_else(|| connect(&self.path, flags), Ok)?;
        let result = read(&db);
        if db.is_autocommit() {
            self.readers.lock().push(db);
        }
        result
    }

    /// Queues `write` at once; it runs whether or not the future is awaited.
    pub fn write<T, W>(&self, write: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    {
        self.queue(write, Urgency::Durable)
    }

    /// For what is to be seen at once but guards no money. It survives the process as soon as it is
    /// reported, and a power cut once the next commit is on disk.
    pub fn write_unsynced<T, W>(&self, write: W) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    {
        self.queue(write, Urgency::Unsynced)
    }

    /// For a write that is safe to lose in a crash. `write`'s value is dropped after the commit.
    pub fn write_soon<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) {
        drop(self.queue(write, Urgency::Lazy));
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// For a change that is not stored.
    pub fn announce_change(&self) {
        self.changes.send_replace(());
    }

    /// Finishes the queued writes and refuses later ones.
    pub async fn close(&self) {
        self.readers.lock().clear();
        let (done, stopped) = oneshot::channel();
        if self.jobs.send(Job::Stop(done)).is_ok() {
            let _ = stopped.await;
        }
    }

    fn queue<T, W>(&self, write: W, urgency: Urgency) -> impl Future<Output = Result<T>> + use<T, W>
    where
        T: Send + 'static,
        W: FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    {
        let (job, outcome) = Job::write(write, urgency);
        let _ = self.jobs.send(job);
        async {
            outcome
                .await
                .unwrap_or_else(|_| Err(Error::NotSaved("the wallet is closing".to_owned())))
        }
    }
}

/// Every key that the database holds, sealed with the storage key.
pub(crate) fn sealed_keys(db: &Connection) -> Result<Vec<Vec<u8>>> {
    let mut keys = db.all(
        "SELECT sealed_key FROM grants UNION ALL SELECT sealed_key FROM floats",
        (),
        |row| row.get(0),
    )?;
    let unattended = <crate::keys::Unattended as settings::Setting>::find(db)?;
    keys.extend(
        unattended.into_iter().flat_map(|keys| [keys.gas_key.into(), keys.backup_key.into()]),
    );
    Ok(keys)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(path, flags)?;
    db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Otherwise a statement with a bound LIMIT is parsed and planned anew on every run.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // A savepoint's journal would otherwise spill into a temporary file.
    db.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(db)
}

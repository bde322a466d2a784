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

use std::cell::RefCell;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use purser_core::PaymentId;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{oneshot, watch};

pub(crate) use self::sql::{Json, Named, Query};
use crate::{Error, OpenError, Result};

pub(crate) const DATABASE: &str = "wallet.sqlite";
const MAX_WRITES_PER_COMMIT: usize = 256;
/// How long a write that nobody waits for may wait to share another's commit.
const LAZY_DELAY: Duration = Duration::from_millis(20);
const CACHED_STATEMENTS: usize = 128;

/// One write's view of the open transaction. An error undoes that write alone.
pub(crate) struct Tx<'a> {
    db: &'a Connection,
    effects: RefCell<Effects>,
}

#[derive(Default)]
struct Effects {
    changed_payments: Vec<PaymentId>,
    hooks: Vec<Box<dyn FnOnce()>>,
}

impl Tx<'_> {
    /// Runs `hook` once this write is on disk, even if its caller has gone by then.
    pub fn after_commit(&self, hook: impl FnOnce() + 'static) {
        self.effects.borrow_mut().hooks.push(Box::new(hook));
    }
}

impl Deref for Tx<'_> {
    type Target = Connection;
    fn deref(&self) -> &Connection {
        self.db
    }
}

/// Tells a write's caller how the commit went.
type Reply = Box<dyn FnOnce(Result<(), &str>)>;
type Write = Box<dyn FnOnce(&Connection) -> (Effects, Reply) + Send>;

enum Job {
    Write { run: Write, lazy: bool },
    Stop(oneshot::Sender<()>),
}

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
        let writer = Writer {
            db,
            queue,
            changes: changes.clone(),
            on_payment_change: Box::new(on_payment_change),
        };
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
        let outcome = self.queue(write, false);
        async {
            outcome
                .await
                .unwrap_or_else(|_| Err(Error::NotSaved("the wallet is closing".to_owned())))
        }
    }

    /// For a write that is safe to lose in a crash. `write`'s value is dropped after the commit.
    pub fn write_soon<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
    ) {
        drop(self.queue(write, true));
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

    fn queue<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
        lazy: bool,
    ) -> oneshot::Receiver<Result<T>> {
        let (caller, outcome) = oneshot::channel();
        let run: Write = Box::new(move |db| {
            let tx = Tx { db, effects: RefCell::default() };
            let result = in_savepoint(&tx, write);
            let effects = if result.is_ok() { tx.effects.into_inner() } else { Effects::default() };
            let reply: Reply = Box::new(move |commit| {
                let saved = commit.map_err(|cause| Error::NotSaved(cause.to_owned()));
                let _ = caller.send(result.and_then(|value| saved.map(|()| value)));
            });
            (effects, reply)
        });
        let _ = self.jobs.send(Job::Write { run, lazy });
        outcome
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
    // A savepoint's journal would otherwise spill into a temporary file.
    db.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(db)
}

fn in_savepoint<T>(tx: &Tx<'_>, write: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
    if tx.is_autocommit() {
        tx.run("BEGIN", ())?;
    }
    tx.run("SAVEPOINT write", ())?;
    // One bug must not take the writer, and with it freezing, down.
    let result = catch_unwind(AssertUnwindSafe(|| write(tx)))
        .unwrap_or_else(|_| Err(Error::NotSaved("an internal error".to_owned())));
    if !tx.is_autocommit() {
        if result.is_err() {
            tx.run("ROLLBACK TO write", ())?;
        }
        tx.run("RELEASE write", ())?;
    }
    result
}

struct Writer {
    db: Connection,
    queue: mpsc::Receiver<Job>,
    changes: watch::Sender<()>,
    on_payment_change: Box<dyn Fn(PaymentId) + Send>,
}

impl Writer {
    fn run(self) {
        while let Ok(first) = self.queue.recv() {
            if let Some(done) = self.commit_batch(first) {
                drop(self);
                let _ = done.send(());
                return;
            }
        }
    }

    /// Gives the request to stop, if the batch ended with one.
    fn commit_batch(&self, first: Job) -> Option<oneshot::Sender<()>> {
        let changes_before = self.db.total_changes();
        let mut linger_until = Some(Instant::now() + LAZY_DELAY);
        let (mut batch, mut stop, mut next) = (Vec::new(), None, Some(first));
        while let Some(job) = next.take() {
            match job {
                Job::Stop(done) => stop = Some(done),
                Job::Write { run, lazy } => {
                    batch.push(run(&self.db));
                    linger_until = linger_until.filter(|_| lazy);
                    // A full disk can make SQLite roll the whole transaction back.
                    if !self.db.is_autocommit() && batch.len() < MAX_WRITES_PER_COMMIT {
                        next = match linger_until {
                            Some(until) => self
                                .queue
                                .recv_timeout(until.saturating_duration_since(Instant::now()))
                                .ok(),
                            None => self.queue.try_recv().ok(),
                        };
                    }
                }
            }
        }
        if batch.is_empty() {
            return stop;
        }
        let commit = self.db.run("COMMIT", ()).map(drop).map_err(|error| error.to_string());
        if commit.is_err() {
            let _ = self.db.run("ROLLBACK", ());
        } else if self.db.total_changes() != changes_before {
            self.changes.send_replace(());
        }
        for (effects, reply) in batch {
            if commit.is_ok() {
                effects.hooks.into_iter().for_each(|hook| hook());
                effects.changed_payments.into_iter().for_each(&self.on_payment_change);
            }
            reply(commit.as_ref().map(drop).map_err(String::as_str));
        }
        stop
    }
}

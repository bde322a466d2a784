//! The one thread that writes. Writes that arrive together share a commit.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use purser_core::PaymentId;
use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::Query;
use crate::{Error, Result};

const MAX_WRITES_PER_COMMIT: usize = 256;
/// How long a write that nobody waits for may wait to share another's commit.
const LAZY_DELAY: Duration = Duration::from_millis(20);

/// One write's view of the open transaction. An error undoes that write alone.
pub(crate) struct Tx<'a> {
    db: &'a Connection,
    effects: RefCell<Effects>,
}

#[derive(Default)]
pub(super) struct Effects {
    changed_payments: Vec<PaymentId>,
    hooks: Vec<Box<dyn FnOnce()>>,
}

impl Tx<'_> {
    /// Runs `hook` once this write is on disk, even if its caller has gone by then.
    pub fn after_commit(&self, hook: impl FnOnce() + 'static) {
        self.effects.borrow_mut().hooks.push(Box::new(hook));
    }

    pub(super) fn note_change(&self, payment: PaymentId) {
        self.effects.borrow_mut().changed_payments.push(payment);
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urgency {
    Durable,
    Unsynced,
    /// Durable, but in no hurry.
    Lazy,
}

pub(super) enum Job {
    Write(Write, Urgency),
    Stop(oneshot::Sender<()>),
}

impl Job {
    pub fn write<T: Send + 'static>(
        write: impl FnOnce(&Tx<'_>) -> Result<T> + Send + 'static,
        urgency: Urgency,
    ) -> (Self, oneshot::Receiver<Result<T>>) {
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
        (Self::Write(run, urgency), outcome)
    }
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

pub(super) struct Writer {
    db: Connection,
    queue: mpsc::Receiver<Job>,
    changes: watch::Sender<()>,
    on_payment_change: Box<dyn Fn(PaymentId) + Send>,
    /// Whether the connection is set to wait for the disk at each commit.
    syncs: bool,
}

impl Writer {
    /// `db` is set to `synchronous = FULL`.
    pub fn new(
        db: Connection,
        queue: mpsc::Receiver<Job>,
        changes: watch::Sender<()>,
        on_payment_change: Box<dyn Fn(PaymentId) + Send>,
    ) -> Self {
        Self { db, queue, changes, on_payment_change, syncs: true }
    }

    pub fn run(mut self) {
        while let Ok(first) = self.queue.recv() {
            let mut next = Some(first);
            while let Some(job) = next {
                next = match job {
                    Job::Write(write, urgency) => self.commit_batch(write, urgency),
                    Job::Stop(done) => {
                        drop(self);
                        let _ = done.send(());
                        return;
                    }
                };
            }
        }
    }

    /// Gives the job that could not join the batch, if one ended it.
    fn commit_batch(&mut self, first: Write, urgency: Urgency) -> Option<Job> {
        // Under load, whatever is queued decides together, so that there is one commit and not two.
        let mut waiting: VecDeque<Job> =
            self.queue.try_iter().take(MAX_WRITES_PER_COMMIT).collect();
        let needs_disk = |job: &Job| !matches!(job, Job::Write(_, Urgency::Unsynced));
        let syncs = urgency != Urgency::Unsynced || waiting.iter().any(needs_disk);
        let mut failure = self.set_syncs(syncs).err();
        waiting.push_front(Job::Write(first, urgency));

        let changes_before = self.db.total_changes();
        let mut linger_until = Some(Instant::now() + LAZY_DELAY);
        let (mut batch, mut left_over) = (Vec::new(), None);
        while let Some(job) =
            waiting.pop_front().or_else(|| self.another(batch.len(), linger_until))
        {
            match job {
                Job::Write(run, urgency) if syncs || urgency == Urgency::Unsynced => {
                    batch.push(run(&self.db));
                    linger_until = linger_until.filter(|_| urgency == Urgency::Lazy);
                    // A full disk can make SQLite roll the whole transaction back.
                    if self.db.is_autocommit() {
                        self.finish(
                            std::mem::take(&mut batch),
                            Err("the transaction was rolled back".to_owned()),
                        );
                    }
                }
                other => {
                    left_over = Some(other);
                    break;
                }
            }
        }
        if failure.is_none() && !batch.is_empty() {
            failure = self.db.run("COMMIT", ()).err();
        }
        if failure.is_some() {
            let _ = self.db.run("ROLLBACK", ());
        } else if self.db.total_changes() != changes_before {
            self.changes.send_replace(());
        }
        self.finish(batch, failure.map_or(Ok(()), |error| Err(error.to_string())));
        left_over
    }

    fn another(&self, batched: usize, linger_until: Option<Instant>) -> Option<Job> {
        match linger_until {
            _ if batched >= MAX_WRITES_PER_COMMIT => None,
            Some(until) => {
                self.queue.recv_timeout(until.saturating_duration_since(Instant::now())).ok()
            }
            None => self.queue.try_recv().ok(),
        }
    }

    fn set_syncs(&mut self, syncs: bool) -> Result<()> {
        if syncs != self.syncs {
            self.db.execute_batch(if syncs {
                "PRAGMA synchronous = FULL"
            } else {
                "PRAGMA synchronous = NORMAL"
            })?;
            self.syncs = syncs;
        }
        Ok(())
    }

    fn finish(&self, batch: Vec<(Effects, Reply)>, commit: Result<(), String>) {
        for (effects, reply) in batch {
            if commit.is_ok() {
                effects.hooks.into_iter().for_each(|hook| hook());
                effects.changed_payments.into_iter().for_each(&self.on_payment_change);
            }
            reply(commit.as_ref().map(drop).map_err(String::as_str));
        }
    }
}

//! Who is waiting on which payment.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use purser_core::PaymentId;
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Callers(Mutex<HashMap<PaymentId, Entry>>);

#[derive(Default)]
struct Entry {
    changed: watch::Sender<()>,
    watchers: usize,
    attendants: usize,
}

/// Wakes whenever its payment is saved.
pub(crate) struct Watch {
    pub id: PaymentId,
    attends: bool,
    changed: watch::Receiver<()>,
    callers: Arc<Callers>,
}

impl Callers {
    pub fn watch(self: &Arc<Self>, id: PaymentId) -> Watch {
        self.enter(&mut self.0.lock(), id, false)
    }

    /// For a paying call. While it lasts, an identical call is a purchase of its own.
    pub fn attend(self: &Arc<Self>, id: PaymentId) -> Watch {
        self.enter(&mut self.0.lock(), id, true)
    }

    /// `None` if a call attends it already.
    pub fn attend_alone(self: &Arc<Self>, id: PaymentId) -> Option<Watch> {
        let mut entries = self.0.lock();
        entries
            .get(&id)
            .is_none_or(|entry| entry.attendants == 0)
            .then(|| self.enter(&mut entries, id, true))
    }

    pub fn wake(&self, id: PaymentId) {
        if let Some(entry) = self.0.lock().get(&id) {
            entry.changed.send_replace(());
        }
    }

    fn enter(
        self: &Arc<Self>,
        entries: &mut HashMap<PaymentId, Entry>,
        id: PaymentId,
        attends: bool,
    ) -> Watch {
        let entry = entries.entry(id).or_default();
        entry.watchers += 1;
        entry.attendants += usize::from(attends);
        Watch { id, attends, changed: entry.changed.subscribe(), callers: Arc::clone(self) }
    }
}

impl Watch {
    /// Call before reading the payment, so that no change after the read is missed.
    pub fn mark_seen(&mut self) {
        self.changed.mark_unchanged();
    }

    pub async fn changed(&mut self) {
        // The sender lives for as long as any watcher does.
        let _ = self.changed.changed().await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut entries = self.callers.0.lock();
        if let Some(entry) = entries.get_mut(&self.id) {
            entry.watchers -= 1;
            entry.attendants -= usize::from(self.attends);
            if entry.watchers == 0 {
                entries.remove(&self.id);
            }
        }
    }
}

//! The chain's time, which is what deadlines and periods are judged by.

use std::time::{Instant, SystemTime};

use parking_lot::Mutex;
use purser_chain::Block;
use purser_core::UnixTime;

/// The local clock, corrected only as far as blocks prove it wrong.
#[derive(Debug, Default)]
pub(crate) struct Clock(Mutex<Correction>);

#[derive(Debug, Default)]
struct Correction {
    skew_secs: i64,
    /// The last head's number, and when it was asked for.
    last_seen: Option<(u64, Instant)>,
}

impl Clock {
    pub fn now(&self) -> UnixTime {
        local_time().saturating_add_signed(self.skew_secs())
    }

    pub fn skew_secs(&self) -> i64 {
        self.0.lock().skew_secs
    }

    /// Gives whether the correction changed.
    pub fn observe(&self, head: &Block, asked_at: Instant) -> bool {
        self.0.lock().observe(head, asked_at, local_time())
    }
}

impl Correction {
    fn observe(&mut self, head: &Block, asked_at: Instant, local: UnixTime) -> bool {
        // Blocks are stamped a moment before they are seen.
        const SLACK_SECS: i64 = 15;
        let before = self.skew_secs;
        let at_least = head.timestamp.checked_signed_diff(local).unwrap_or(0);
        // An old head proves nothing, as a chain may be idle. A new one was made since the last look.
        if let Some((number, last_asked)) = self.last_seen
            && head.number > number
        {
            let age = i64::try_from(last_asked.elapsed().as_secs()).unwrap_or(i64::MAX);
            self.skew_secs =
                self.skew_secs.min(at_least.saturating_add(age).saturating_add(SLACK_SECS));
        }
        self.skew_secs = self.skew_secs.max(at_least);
        self.last_seen = Some((head.number, asked_at));
        self.skew_secs != before
    }
}

pub(crate) fn local_time() -> UnixTime {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skew_after(heads: &[(u64, UnixTime)], local: UnixTime) -> i64 {
        let mut correction = Correction::default();
        for &(number, timestamp) in heads {
            correction.observe(
                &Block { number, timestamp, hash: [0; 32].into() },
                Instant::now(),
                local,
            );
        }
        correction.skew_secs
    }

    #[test]
    fn a_slow_device_follows_the_chain_at_once() {
        assert_eq!(skew_after(&[(1, 10_030)], 10_000), 30);
    }

    #[test]
    fn an_idle_chain_does_not_turn_the_clock_back() {
        assert_eq!(skew_after(&[(1, 5_000), (1, 5_000)], 10_000), 0);
    }

    #[test]
    fn a_fast_device_is_corrected_by_the_next_block() {
        assert_eq!(skew_after(&[(1, 5_000), (2, 5_002)], 10_000), -4_983);
    }
}

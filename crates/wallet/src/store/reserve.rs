//! Disk space that is kept for stopping cards when there is no other.

use std::path::{Path, PathBuf};

use alloy::primitives::FixedBytes;

/// Enough for a commit that rewrites thousands of cards.
const BYTES: usize = 1 << 20;

fn path(database: &Path) -> PathBuf {
    database.with_file_name("reserve")
}

/// On a disk that is full already there is nothing to keep.
pub(super) fn keep(database: &Path) {
    if path(database).metadata().is_ok_and(|file| file.len() == BYTES as u64) {
        return;
    }
    // Random, so that a disk which compresses keeps its whole size.
    let mut filling = vec![0; BYTES];
    filling.as_chunks_mut().0.iter_mut().for_each(|page| *page = FixedBytes::<4_096>::random().0);
    if std::fs::write(path(database), filling).is_err() {
        release(database);
    }
}

/// Gives whether there was any.
pub(super) fn release(database: &Path) -> bool {
    std::fs::remove_file(path(database)).is_ok()
}

//! The process's own settings: its log, core dumps and file handles.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::log_file::{LogFile, log_path};

/// Warnings and errors go to standard error.
pub fn init_logging() {
    log_to(None);
}

/// For the desktop app, whose standard error nobody reads.
pub fn init_logging_in(home: &Path) {
    log_to(Some(log_path(home)));
}

fn log_to(file: Option<PathBuf>) {
    use tracing_subscriber::fmt::layer;

    // Libraries may log whole requests, and those can hold tokens.
    let own_only = Targets::new().with_target("purser", LevelFilter::WARN);
    let lines = layer().with_writer(|| Withholding(io::stderr()));
    let kept = file.map(|file| layer().with_writer(move || Withholding(LogFile(file.clone()))));
    let _ = tracing_subscriber::registry().with(lines).with(kept).with(own_only).try_init();
}

/// Each line of the log arrives in one write.
struct Withholding<W>(W);

impl<W: Write> Write for Withholding<W> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0
            .write_all(purser_wallet::withhold(&String::from_utf8_lossy(line)).as_bytes())
            .map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A dump would put keys and passphrases on disk.
pub fn forbid_core_dumps() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};
        if let Err(error) = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })
        {
            tracing::warn!("core dumps stay on: {error}");
        }
    }
    // A crash reporter that takes dumps through a pipe ignores the limit, but gets no memory.
    #[cfg(target_os = "linux")]
    let _ = std::fs::write("/proc/self/coredump_filter", "0");
}

/// A desktop gives a program 256 or 1,024, which is fewer than the port takes connections.
pub(crate) fn allow_more_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const WANTED: u64 = 8_192;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let current = current.map(|current| current.max(WANTED).min(maximum.unwrap_or(u64::MAX)));
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
            tracing::warn!("many agents at once may use up the file handles: {error}");
        }
    }
}

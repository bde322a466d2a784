//! A log file that keeps to two files of bounded size.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1024 * 1024;

pub fn log_path(home: &Path) -> PathBuf {
    home.join("purser.log")
}

/// Opened for each line, as lines are rare and the owner may delete the file at any time.
pub(crate) struct LogFile(pub PathBuf);

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if fs::metadata(&self.0).is_ok_and(|file| file.len() + line.len() as u64 > MAX_BYTES) {
            fs::rename(&self.0, self.0.with_extension("old.log"))?;
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(&self.0)?.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The data folder.

use std::fs::DirBuilder;
use std::path::{Path, PathBuf};

use crate::StartError;

/// `PURSER_HOME`, or `purser` in the system's folder for local data.
pub fn default_home() -> Result<PathBuf, StartError> {
    let chosen = std::env::var_os("PURSER_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    let home = chosen
        .or_else(|| Some(dirs::data_local_dir()?.join("purser")))
        .ok_or(StartError::NoHome)?;
    std::path::absolute(&home).map_err(unusable(&home))
}

/// Makes a folder that only the user can enter.
pub(crate) fn private_folder(path: &Path) -> Result<PathBuf, StartError> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map(|()| path.to_owned()).map_err(unusable(path))
}

pub(crate) fn unusable(path: &Path) -> impl FnOnce(std::io::Error) -> StartError {
    move |source| StartError::Folder { path: path.to_owned(), source }
}

//! The Agent Skill. One that its owner has written or taken over is never touched.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::file::TextFile;

const SKILL: &str = include_str!("../skill/SKILL.md");
const MARKER: &str = "managed-by: purser";

pub(crate) fn path_in(skills_folder: &Path) -> PathBuf {
    skills_folder.join("purser").join("SKILL.md")
}

pub(crate) fn install(path: &Path) -> Result<()> {
    let file = TextFile::open(path)?;
    if file.exists() && !file.text().contains(MARKER) {
        return Err(file.refusal("it is not Purser's own skill"));
    }
    file.replace(SKILL)
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    let file = TextFile::open(path)?;
    if file.text().contains(MARKER) {
        file.delete()?;
        // This fails, rightly, for a folder with anything else in it.
        let _ = path.parent().map(std::fs::remove_dir);
    }
    Ok(())
}

//! What the desktop app remembers between runs. None of it is secret or guards money.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const FILE: &str = "desktop.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remembered {
    pub window: Option<crate::placement::Placement>,
    pub daily_summary: bool,
    pub hide_guide: bool,
    /// The day that the last summary was about.
    pub summarised: String,
    /// The keys of the standing warnings that the owner has been told of.
    pub warned: Vec<String>,
}

pub struct Memory {
    path: PathBuf,
    remembered: Mutex<Remembered>,
}

impl Memory {
    /// A missing or damaged file gives the defaults.
    pub fn load(home: &Path) -> Self {
        let path = home.join(FILE);
        let saved = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { path, remembered: Mutex::new(saved.unwrap_or_default()) }
    }

    pub fn get(&self) -> Remembered {
        self.remembered.lock().clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Remembered)) {
        let mut remembered = self.remembered.lock();
        let before = remembered.clone();
        change(&mut remembered);
        if *remembered != before
            && let Err(error) =
                std::fs::write(&self.path, serde_json::json!(*remembered).to_string())
        {
            tracing::warn!(%error, "could not save the desktop's preferences");
        }
    }
}

//! What Purser remembers of an entry that it wrote. It holds no token, and no copy of the file.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use purser_core::Secret;
use purser_core::agents::EntryView;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::Result;
use crate::file::TextFile;
use crate::hosts::Host;
use crate::syntax::common_ends;

/// More than an editor reflows around an entry. Beyond it, the entry is removed by its name.
const MAX_DISPLACED_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub view: EntryView,
    /// Of the entry's token, or of its URL if it has none. It tells the entry from a namesake.
    pub mark: String,
    pub skill: Option<PathBuf>,
    pub reversal: Option<Reversal>,
}

/// Gives the file back byte for byte, for as long as nothing else has changed it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reversal {
    pub applies_to: String,
    pub made_the_file: bool,
    head: usize,
    tail: usize,
    displaced: Vec<u8>,
}

pub(crate) fn digest(text: &str) -> String {
    BASE64_STANDARD.encode(Sha256::digest(text))
}

/// The token or URL in `entry` that has this digest.
pub(crate) fn marked(entry: &Value, mark: &str) -> Option<Secret> {
    match entry {
        Value::String(text) => text.split(' ').find(|word| digest(word) == mark).map(Secret::from),
        Value::Object(fields) => fields.values().find_map(|field| marked(field, mark)),
        _ => None,
    }
}

impl Record {
    /// What marks the entry in `file`. `None` if its owner has removed or replaced it.
    pub fn find_in(&self, file: &TextFile) -> Result<Option<Secret>> {
        let host = Host::named(&self.view.host)?;
        let entries = host.syntax().entries(file.text(), host.section());
        let entries = entries.map_err(|reason| file.refusal(reason))?;
        Ok(entries.get(&self.view.name).and_then(|entry| marked(entry, &self.mark)))
    }

    /// The text of `file` without the entry. `None` where Purser made the file and it holds no more.
    pub fn taken_out_of(&self, file: &TextFile) -> Result<Option<String>> {
        if let Some(reversal) = &self.reversal
            && let Some(original) = reversal.apply(file.text())
        {
            return Ok(Some(original).filter(|_| !reversal.made_the_file));
        }
        if self.find_in(file)?.is_none() {
            return Ok(file.exists().then(|| file.text().to_owned()));
        }
        let host = Host::named(&self.view.host)?;
        let removed = host.syntax().remove(file.text(), host.section(), &self.view.name);
        removed.map(Some).map_err(|reason| file.refusal(reason))
    }
}

impl Reversal {
    pub fn between(before: Option<&str>, after: &str) -> Option<Self> {
        let original = before.unwrap_or_default().as_bytes();
        let (head, tail) = common_ends(original, after.as_bytes());
        let displaced = &original[head..original.len() - tail];
        (displaced.len() <= MAX_DISPLACED_BYTES).then(|| Self {
            applies_to: digest(after),
            made_the_file: before.is_none(),
            head,
            tail,
            displaced: displaced.to_vec(),
        })
    }

    fn apply(&self, text: &str) -> Option<String> {
        let bytes = (digest(text) == self.applies_to).then_some(text.as_bytes())?;
        let (head, tail) = (bytes.get(..self.head)?, &bytes[bytes.len().checked_sub(self.tail)?..]);
        String::from_utf8([head, &self.displaced, tail].concat()).ok()
    }
}

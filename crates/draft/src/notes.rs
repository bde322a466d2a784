use purser_core::drafting::{Note, NoteKind};
use purser_core::text;

const MAX_QUOTE_CHARS: usize = 100;

#[derive(Default)]
pub struct Notes(Vec<Note>);

impl Notes {
    pub fn add(&mut self, kind: NoteKind, text: impl Into<String>) {
        let note = Note { kind, text: text.into() };
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }

    pub fn finish(mut self) -> Vec<Note> {
        self.0.sort_by_key(|note| note.kind);
        self.0
    }
}

/// For the words of a model or an explorer.
pub fn quoted(words: &str) -> String {
    format!("\"{}\"", text::excerpt(words, MAX_QUOTE_CHARS))
}

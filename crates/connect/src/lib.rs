//! Puts a card into the config file of an agent's host, and remembers that it did.
//!
//! Everything here blocks on files, and the caller runs one change at a time.

mod entries;
mod file;
mod hosts;
mod recipes;
mod record;
mod skill;
mod syntax;

pub use entries::{Entries, Launcher};
pub use hosts::places_here;
pub use recipes::recipes;

type Result<T, E = purser_core::Refusal> = std::result::Result<T, E>;

/// `purser-` and the card's name in letters, digits and hyphens: all that every host accepts, and
/// safe in a shell though an agent may have named the card.
fn entry_name(card_name: &str, card_id: &str) -> String {
    // Hosts put it before each tool's name, and providers cap the two at 64 characters.
    const MAX_CHARS: usize = 24;
    let lower = card_name.to_ascii_lowercase();
    let words = lower.split(|character: char| !character.is_ascii_alphanumeric());
    let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(MAX_CHARS);
    let slug = slug.trim_end_matches('-');
    format!("purser-{}", if slug.is_empty() { short_id(card_id) } else { slug })
}

fn short_id(card_id: &str) -> &str {
    let digits = card_id.trim_start_matches("card_");
    digits.get(..6).unwrap_or(digits)
}

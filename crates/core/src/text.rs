//! Keeps text from agents and sellers from posing as anything else.

use unicode_general_category::{GeneralCategory, get_general_category};

use crate::{Code, Refusal};

const MAX_NAME_CHARS: usize = 60;

fn is_hidden(character: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator};
    matches!(get_general_category(character), Control | Format | LineSeparator | ParagraphSeparator)
}

/// One line, in which control characters, direction overrides and the like are spelled out.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' => shown.push(' '),
            hidden if is_hidden(hidden) => shown += &format!("[U+{:04X}]", u32::from(hidden)),
            plain => shown.push(plain),
        }
    }
    shown
}

/// [`visible`], cut to `max_chars` characters.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => visible(&text[..end]) + "…",
        None => visible(text),
    }
}

/// An [`excerpt`] that cannot close the quotes that it is put in.
pub fn quotable(words: &str, max_chars: usize) -> String {
    excerpt(words, max_chars).replace(['“', '”', '"'], "'")
}

pub fn quoted(words: &str, max_chars: usize) -> String {
    format!("“{}”", quotable(words, max_chars))
}

/// [`quoted`], for the name of a card or a program.
pub fn quoted_name(name: &str) -> String {
    quoted(name, MAX_NAME_CHARS)
}

/// A card's name, trimmed.
pub fn card_name(typed: &str) -> Result<String, Refusal> {
    let name = typed.trim();
    let refuse = |problem: &str| Err(Refusal::field(Code::InvalidRequest, "name", problem));
    // The joiner is part of ordinary emoji.
    if name.chars().any(|character| is_hidden(character) && character != '\u{200d}') {
        return refuse("cannot hold line breaks or invisible characters");
    }
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
        return refuse(&format!("must be 1 to {MAX_NAME_CHARS} characters long"));
    }
    Ok(name.to_owned())
}

/// A spreadsheet cell that cannot become a formula.
pub fn spreadsheet_cell(text: &str) -> String {
    let defused = |part: &str| {
        let start = part.trim_start_matches(|it: char| it == '"' || it.is_whitespace());
        if start.starts_with(['=', '+', '-', '@']) { format!("'{part}") } else { part.to_owned() }
    };
    // Where decimals take a comma, Excel starts a new cell at each semicolon.
    visible(text).split(';').map(defused).collect::<Vec<_>>().join(";")
}

//! Splits a `WWW-Authenticate` header into its challenges.
//!
//! MPP sellers go beyond RFC 9110, with Latin-1 bytes, `\uXXXX` escapes and unquoted dates, so a
//! strict parser would lose their offers.

use std::iter::Peekable;

pub(crate) struct AuthChallenge {
    pub scheme: String,
    /// Names are in lower case.
    pub parameters: Vec<(String, String)>,
}

pub(crate) fn parse(header: &[u8]) -> Vec<AuthChallenge> {
    let text = match str::from_utf8(header) {
        Ok(utf8) => utf8.to_owned(),
        Err(_) => header.iter().copied().map(char::from).collect(),
    };
    let mut rest = text.chars().peekable();
    let mut challenges: Vec<AuthChallenge> = Vec::new();
    let is_separator = |next: char| next == ',' || next.is_whitespace();
    loop {
        take_while(&mut rest, is_separator);
        if rest.peek().is_none() {
            return challenges;
        }
        let word = take_while(&mut rest, |next| next != '=' && !is_separator(next));
        take_while(&mut rest, char::is_whitespace);
        if rest.next_if_eq(&'=').is_none() {
            challenges.push(AuthChallenge { scheme: word, parameters: Vec::new() });
            continue;
        }
        take_while(&mut rest, char::is_whitespace);
        let value = match rest.next_if_eq(&'"') {
            Some(_) => quoted_string(&mut rest),
            None => Some(take_while(&mut rest, |next| !is_separator(next))),
        };
        if let (Some(challenge), Some(value)) = (challenges.last_mut(), value) {
            challenge.parameters.push((word.to_ascii_lowercase(), value));
        }
    }
}

type Chars<'a> = Peekable<std::str::Chars<'a>>;

fn take_while(rest: &mut Chars<'_>, wanted: impl Fn(char) -> bool) -> String {
    std::iter::from_fn(|| rest.next_if(|next| wanted(*next))).collect()
}

/// `None` if the closing quote never comes.
fn quoted_string(rest: &mut Chars<'_>) -> Option<String> {
    // UTF-16, because two escapes may make up one character.
    let mut units: Vec<u16> = Vec::new();
    loop {
        let character = match rest.next()? {
            '"' => return Some(String::from_utf16_lossy(&units)),
            '\\' => match (rest.next()?, four_hex_digits(rest.clone())) {
                ('u', Some(unit)) => {
                    units.push(unit);
                    rest.nth(3);
                    continue;
                }
                (escaped, _) => escaped,
            },
            plain => plain,
        };
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
}

fn four_hex_digits(mut ahead: Chars<'_>) -> Option<u16> {
    (0..4).try_fold(0, |unit, _| Some(unit << 4 | ahead.next()?.to_digit(16)?))?.try_into().ok()
}

//! Terms as people write them in a file, or paste them from a chat.

use std::io::Read;
use std::path::Path;

use jsonc_parser::ast::Value;
use jsonc_parser::{CollectOptions, ParseOptions};
use purser_core::{Code, Refusal, Terms};
use serde_json::json;

const MAX_BYTES: u64 = 256 * 1024;
/// The terms that are whole numbers. Amounts are strings, and are left as they are.
const COUNTS: [&str; 3] = ["seconds", "expiry", "maxUses"];

/// `argument` is the terms themselves, or a file, with or without `@`.
pub fn read_terms(argument: &str) -> Result<Terms, Refusal> {
    let bare = Path::new(argument).is_file().then_some(argument);
    let Some(path) = argument.strip_prefix('@').or(bare) else { return parse(argument) };
    let unusable = |problem: &dyn std::fmt::Display| {
        Refusal::new(
            Code::InvalidTerms,
            format!("The terms file {path} cannot be read: {problem}."),
        )
    };
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unusable(&error))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(unusable(&"it is larger than 256 KiB"));
    }
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
}

fn parse(text: &str) -> Result<Terms, Refusal> {
    let refuse = |message: String| Refusal::new(Code::InvalidTerms, message);
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let text = fenced.map_or(text, |inside| inside.trim_start_matches(char::is_alphabetic));
    // Without commas, `1 000` in a list would be two numbers.
    let dialect = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let tree = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &dialect)
        .map_err(|error| refuse(format!("This is not valid JSON: {error}.")))?;
    let terms = tree.value.ok_or_else(|| refuse("The terms are empty.".to_owned()))?;
    Terms::parse(&strict_json(&terms, false))
}

/// As text, so that a repeated key is still there to be refused.
fn strict_json(value: &Value<'_>, is_count: bool) -> String {
    let count = |typed: &str| {
        let (whole, fraction) = typed.trim().split_once('.').unwrap_or((typed.trim(), "0"));
        // `1.000` may be a thousand.
        whole.parse::<u64>().ok().filter(|_| is_count && fraction == "0").map(|it| it.to_string())
    };
    match value {
        Value::Object(object) => {
            let members = object.properties.iter().map(|member| {
                let name = member.name.as_str();
                format!("{}:{}", json!(name), strict_json(&member.value, COUNTS.contains(&name)))
            });
            format!("{{{}}}", members.collect::<Vec<_>>().join(","))
        }
        Value::Array(array) => {
            let items = array.elements.iter().map(|item| strict_json(item, false));
            format!("[{}]", items.collect::<Vec<_>>().join(","))
        }
        Value::StringLit(text) => {
            count(&text.value).unwrap_or_else(|| json!(text.value).to_string())
        }
        Value::NumberLit(number) => count(number.value).unwrap_or_else(|| {
            // NaN and its like are named by their field if they arrive as strings.
            let is_json = number.value.parse::<serde_json::Number>().is_ok();
            if is_json { number.value.to_owned() } else { json!(number.value).to_string() }
        }),
        Value::BooleanLit(flag) => flag.value.to_string(),
        Value::NullKeyword(_) => "null".to_owned(),
    }
}

#[cfg(test)]
#[path = "../../../tests/support/fuzz.rs"]
mod fuzz;

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::fuzz::{damaged, seeded};
    use super::{MAX_BYTES, parse, read_terms};

    const PASTED: &str = "```json\n{ // A week\n pay: {period: {amount: '5', seconds: '604800'},}, maxUses: 20.0, hosts: [\"a.com\"], subcards: true, expiry: null }\n```";

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_pasted_terms_panic(text in damaged(&[PASTED])) {
            let _ = parse(&text);
        }
    }

    #[test]
    fn deep_or_long_terms_are_refused() {
        assert!(parse(PASTED).is_ok());
        assert!(parse(&"[".repeat(100_000)).unwrap_err().message.contains("depth"));
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_BYTES + 1).unwrap();
        let refusal = read_terms(file.path().to_str().unwrap()).unwrap_err();
        assert!(refusal.message.contains("256 KiB"));
    }
}

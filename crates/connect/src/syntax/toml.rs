//! Printing a whole document would gather scattered dotted keys and drop the comments above a
//! removed table, so tables are added at the end and cut out by their spans.

use std::ops::Range;

use serde::Serialize;
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{Document, DocumentMut, Item, Table};

use super::{Reason, ending_a_line};

pub(super) fn parse(text: &str) -> Result<Value, Reason> {
    // The error's own wording quotes the line, which may hold another server's secret.
    toml_edit::de::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("{} on line {}", error.message(), before.matches('\n').count() + 1)
    })
}

fn tree(text: &str) -> Result<Document<&str>, Reason> {
    Document::parse(text).map_err(|error| error.message().to_owned())
}

pub(super) fn insert(
    text: &str,
    section: &str,
    name: &str,
    entry: &Value,
) -> Result<String, Reason> {
    let entry = entry.serialize(ValueSerializer::new()).map_err(|error| error.to_string())?;
    let mut document = tree(text)?.into_mut();
    if let Some(inline) = document.get_mut(section).and_then(Item::as_inline_table_mut) {
        inline.insert(name, entry);
        return Ok(document.to_string());
    }
    let (mut addition, mut entries) = (DocumentMut::new(), Table::new());
    entries.set_implicit(true);
    entries.insert(name, Item::Value(entry).into_table().map_or_else(|item| item, Item::Table));
    addition.insert(section, entries.into());
    let gap = if text.is_empty() { "" } else { "\n" };
    Ok(format!("{}{gap}{addition}", ending_a_line(text)))
}

pub(super) fn remove(text: &str, section: &str, name: &str) -> Result<String, Reason> {
    let document = tree(text)?;
    let Some(entry) = document.get(section).and_then(|entries| entries.as_table()?.get(name))
    else {
        let mut document = document.into_mut();
        document.get_mut(section).and_then(|entries| entries.as_inline_table_mut()?.remove(name));
        return Ok(document.to_string());
    };
    let (spans, mut end) = (spans_of(entry), 0);
    let is_kept = |line: &&str| {
        let start = end;
        end += line.len();
        !spans.iter().any(|span| span.start < end && start < span.end)
    };
    Ok(text.split_inclusive('\n').filter(is_kept).collect())
}

fn spans_of(item: &Item) -> Vec<Range<usize>> {
    let Some(table) = item.as_table() else { return item.span().into_iter().collect() };
    let header =
        table.span().filter(|_| !table.is_implicit()).map(|span| span.start..span.start + 1);
    table.iter().flat_map(|(_, child)| spans_of(child)).chain(header).collect()
}

//! What the tests of the command cannot reach, or not often enough.

#[path = "../../../tests/support/fuzz.rs"]
mod fuzz;

use std::path::Path;

use proptest::prelude::*;
use purser_connect::{Entries, Launcher};
use purser_core::agents::{EntryRequest, EntryRoute, Places};
use purser_core::view::CardAccess;

fn access(digit: &str) -> CardAccess {
    CardAccess {
        card_id: format!("card_{}", digit.repeat(16)),
        name: "Research".to_owned(),
        token: format!("purser_{}", digit.repeat(64)).into(),
        card_url: "".into(),
        mcp_url: "http://127.0.0.1:4707/mcp".to_owned(),
    }
}

fn request(home: &Path, card: &CardAccess, host: &str) -> EntryRequest {
    let (home, apps, xdg) = (home.to_owned(), home.to_owned(), home.to_owned());
    EntryRequest {
        card: card.card_id.clone(),
        host: host.to_owned(),
        route: EntryRoute::Http,
        project: None,
        places: Some(Places { home, apps, xdg, claude: None, codex: None }),
    }
}

#[test]
fn another_card_takes_over_the_entries() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let home = folder.path().to_owned();
    let entries = || Entries::load(&home.join("connections.json"));
    let (old, new) = (access("1"), access("2"));
    let request = request(&home, &old, "cursor");
    let launcher = Launcher { program: home.join("purser"), home: home.clone() };
    let path = entries()?.connect(&request, &old, &launcher)?.entry.path;
    let before = std::fs::read_to_string(&path)?;

    assert_eq!(entries()?.rewrite(&old.card_id, &new)?[0].card_id, new.card_id);
    let expected = before.replace(old.token.expose(), new.token.expose());
    assert_eq!(std::fs::read_to_string(&path)?, expected);
    assert!(entries()?.undo(&old.card_id, "cursor").is_err());
    entries()?.undo(&new.card_id, "cursor")?;
    assert!(!path.exists());
    Ok(())
}

#[test]
fn no_config_file_panics() {
    let folder = tempfile::tempdir().unwrap();
    let (home, card) = (folder.path(), access("1"));
    let entries = || Entries::load(&home.join("connections.json")).unwrap();
    let launcher = Launcher { program: home.join("purser"), home: home.to_owned() };
    for (host, theirs) in [
        ("cursor", "\u{feff}{ // é\r\n\"mcpServers\": {\"a\": {\"args\": [1,],},},\r\n}"),
        ("codex", "# é\nmodel = \"a\"\r\n[mcp_servers.a]\nenv = { B = 'c' }\n"),
        ("goose", "# é\nextensions:\n  a: { args: [1, 'b'] }\nc: |\n  d\n"),
    ] {
        let request = request(home, &card, host);
        let path = entries().connect(&request, &card, &launcher).unwrap().entry.path;
        let ours = std::fs::read_to_string(&path).unwrap();
        proptest!(fuzz::seeded(), |(text in fuzz::damaged(&[theirs, ours.as_str()]))| {
            std::fs::write(&path, text).unwrap();
            let _ = entries().preview(&request, &card, &launcher);
        });
    }
}

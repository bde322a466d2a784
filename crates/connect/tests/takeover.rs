//! The one use of the record that no command reaches with a single wallet.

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

#[test]
fn another_card_takes_over_the_entries() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let home = folder.path().to_owned();
    let entries = || Entries::load(&home.join("connections.json"));
    let (old, new) = (access("1"), access("2"));
    let (apps, xdg) = (home.clone(), home.clone());
    let request = EntryRequest {
        card: old.card_id.clone(),
        host: "cursor".to_owned(),
        route: EntryRoute::Http,
        project: None,
        places: Some(Places { home: home.clone(), apps, xdg, claude: None, codex: None }),
    };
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

//! Values that the wallet has one of, each stored as JSON under its own name.

use purser_core::view::Limits;
use purser_core::{UnixTime, Usdc};
use rusqlite::Connection;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::sql::Columns;
use super::{Json, Query, Tx};
use crate::Result;

pub(crate) trait Setting: Serialize + DeserializeOwned {
    const NAME: &str;

    fn find(db: &Connection) -> Result<Option<Self>> {
        db.maybe("SELECT value FROM settings WHERE name = ?", [Self::NAME], |row| row.json(0))
    }

    fn load(db: &Connection) -> Result<Self>
    where
        Self: Default,
    {
        Ok(Self::find(db)?.unwrap_or_default())
    }

    fn save(&self, tx: &Tx<'_>) -> Result<()> {
        tx.run("REPLACE INTO settings (name, value) VALUES (?, ?)", (Self::NAME, Json(self)))
            .map(drop)
    }
}

impl Setting for Limits {
    const NAME: &str = "limits";
}

/// The daily cap on one-click approvals.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub daily_cap: Usdc,
    /// Where its days are counted from. It outlives each renewal, and so does the day's usage.
    pub anchor: Option<UnixTime>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { daily_cap: Usdc::whole(25), anchor: None }
    }
}

impl Setting for Allowance {
    const NAME: &str = "allowance";
}

/// The key that approval payers derive from, sealed with the storage key.
#[derive(Serialize, Deserialize)]
pub(crate) struct AllowanceKey(pub purser_chain::Bytes);

impl Setting for AllowanceKey {
    const NAME: &str = "allowance_key";
}

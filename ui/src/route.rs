//! The screens' addresses, as URL fragments. The shell compiles this file too, to open them.

use std::fmt;
use std::str::FromStr;

use purser_core::PaymentId;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Route {
    #[default]
    Home,
    NewCard,
    Card(String),
    EditCard(String),
    Connect(String),
    Approvals(Option<PaymentId>),
    Ledger,
    Payment(PaymentId),
    Phone,
    Settings,
    Wallet(WalletPage),
    /// Settings, with the question before "revoke all" open.
    RevokeAll,
    /// The whole of the small approval window.
    ApprovalWindow(Option<PaymentId>),
    /// The whole of the consent window.
    Consent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WalletPage {
    Overview,
    Create,
    Import,
    Restore,
    Phrase,
    Receive,
    Withdraw,
    Export,
    Passphrase,
    Backups,
    Networks,
    Doctor,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let optional = |id: &Option<PaymentId>| id.map(|id| id.to_string()).unwrap_or_default();
        let (screen, id) = match self {
            Self::Home => ("home", String::new()),
            Self::NewCard => ("new", String::new()),
            Self::Card(card) => ("card", card.clone()),
            Self::EditCard(card) => ("edit", card.clone()),
            Self::Connect(card) => ("connect", card.clone()),
            Self::Approvals(id) => ("approvals", optional(id)),
            Self::Ledger => ("ledger", String::new()),
            Self::Payment(id) => ("payment", id.to_string()),
            Self::Phone => ("phone", String::new()),
            Self::Settings => ("settings", String::new()),
            Self::Wallet(page) => ("wallet", json!(page).as_str().unwrap_or_default().to_owned()),
            Self::RevokeAll => ("revoke-all", String::new()),
            Self::ApprovalWindow(id) => ("approve", optional(id)),
            Self::Consent => ("consent", String::new()),
        };
        write!(f, "#{screen}/{id}")
    }
}

impl FromStr for Route {
    type Err = ();

    fn from_str(fragment: &str) -> Result<Self, ()> {
        let (screen, id) = fragment.trim_start_matches('#').split_once('/').ok_or(())?;
        Ok(match screen {
            "home" => Self::Home,
            "new" => Self::NewCard,
            "card" => Self::Card(id.to_owned()),
            "edit" => Self::EditCard(id.to_owned()),
            "connect" => Self::Connect(id.to_owned()),
            "approvals" => Self::Approvals(id.parse().ok()),
            "ledger" => Self::Ledger,
            "payment" => Self::Payment(id.parse().map_err(drop)?),
            "phone" => Self::Phone,
            "settings" => Self::Settings,
            "wallet" => Self::Wallet(serde_json::from_value(json!(id)).map_err(drop)?),
            "revoke-all" => Self::RevokeAll,
            "approve" => Self::ApprovalWindow(id.parse().ok()),
            "consent" => Self::Consent,
            _ => return Err(()),
        })
    }
}

//! What the shell and its windows agree on. Both crates compile this file.

use std::time::Duration;

use purser_core::PaymentKind;
use purser_core::command::Command;
use serde::{Deserialize, Serialize};

/// How long an approve control stays dead once it appears or moves, so a stray click misses it.
pub const ARMING_DELAY: Duration = Duration::from_millis(800);

/// The DOM event that tells a window to read its data again.
pub const CHANGED_EVENT: &str = "purser:changed";

/// What goes between a card's name and the amount in a request.
pub fn wish(kind: PaymentKind) -> &'static str {
    match kind {
        PaymentKind::CardRequest => "asks for a single-use card of",
        _ => "asks to pay",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Wallet(Box<Command>),
    /// Answered with a [`Startup`].
    Startup,
    Recover(Recovery),
    CloseWindow,
    Quit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Startup {
    Starting,
    Ready,
    Stopped { title: String, message: String, recoveries: Vec<Recovery> },
}

/// A way on from a start that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recovery {
    Retry,
    Restart,
    UseKeyFile,
}

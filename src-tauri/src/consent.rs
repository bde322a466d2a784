//! Opens the consent window when a program asks for a card by OAuth.

use purser_core::agents::{ConsentRequest, OAuthCommand};
use purser_core::command::{Command, Proposal};
use purser_core::contacts::ContactCommand;
use purser_core::drafting::DraftCommand;

use crate::protocol::Request;
use crate::shell::Shell;
use crate::windows;

/// Remembers the requests that it has shown, so that a window which the owner closed stays closed.
#[derive(Default)]
pub struct ConsentWatch(Vec<ConsentRequest>);

impl ConsentWatch {
    pub async fn update(&mut self, shell: &Shell) {
        let waiting: Vec<ConsentRequest> =
            shell.read(Command::OAuth(OAuthCommand::Requests)).await.unwrap_or_default();
        if waiting.iter().any(|request| !self.0.contains(request)) {
            windows::ensure_consent_window(shell);
        }
        self.0 = waiting;
    }
}

/// All that the consent window may ask.
pub fn permits(request: &Request) -> bool {
    let Request::Wallet(command) = request else {
        return matches!(request, Request::Startup | Request::CloseWindow);
    };
    match command.as_ref() {
        Command::Prepare(proposal) => matches!(**proposal, Proposal::IssueCard { .. }),
        Command::Status
        | Command::Approvals
        | Command::Cards
        | Command::OAuth(_)
        | Command::Confirm { .. } => true,
        // The card form's helpers, and none of their settings.
        Command::Draft(command) => {
            !matches!(command, DraftCommand::SetModel(_) | DraftCommand::SetExplorer(_))
        }
        Command::Contacts(command) => matches!(command, ContactCommand::List),
        _ => false,
    }
}

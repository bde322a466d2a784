//! The one call that a window can make. No Tauri plugin or capability is granted besides it.

use purser_core::command::{Command, Proposal};
use purser_core::contacts::ContactCommand;
use purser_core::drafting::DraftCommand;
use purser_core::phone::PhoneCommand;
use purser_core::view::Surface;
use purser_core::{Code, Refusal};
use serde_json::{Value, json};
use tauri::{State, WebviewWindow};

use crate::protocol::Request;
use crate::shell::Shell;
use crate::{links, windows};

#[tauri::command]
pub async fn call(
    window: WebviewWindow,
    shell: State<'_, Shell>,
    request: Request,
) -> Result<Value, Refusal> {
    let is_permitted = match window.label() {
        windows::MAIN => true,
        windows::CONSENT => is_for_consent(&request),
        _ => is_for_approvals(&request),
    };
    if !is_permitted {
        return Err(Refusal::new(Code::InvalidRequest, "This window only answers requests."));
    }
    match request {
        Request::Wallet(command) => return shell.run(*command, Surface::Window).await,
        Request::Startup => return Ok(json!(shell.startup())),
        Request::Chore(chore) => return crate::chores::run(&shell, chore).await,
        Request::Recover(recovery) => shell.recover(recovery),
        Request::BuiltInNetworks => return Ok(json!(purser_service::built_in_networks())),
        Request::OpenLink(link) => links::open(&shell, link).await?,
        Request::CloseWindow => {
            window.close().map_err(|error| Refusal::new(Code::Unavailable, error.to_string()))?;
        }
        Request::Quit => shell.app.exit(0),
    }
    Ok(Value::Null)
}

fn is_for_approvals(request: &Request) -> bool {
    match request {
        Request::Startup | Request::CloseWindow => true,
        Request::Chore(_)
        | Request::Recover(_)
        | Request::BuiltInNetworks
        | Request::OpenLink(_)
        | Request::Quit => false,
        Request::Wallet(command) => match command.as_ref() {
            Command::Prepare(proposal) => matches!(**proposal, Proposal::Approve { .. }),
            Command::Status
            | Command::Approvals
            | Command::Approve { .. }
            | Command::Deny { .. }
            | Command::DenyAll
            | Command::Phone(PhoneCommand::Pay { .. } | PhoneCommand::Forward { .. })
            | Command::Confirm { .. } => true,
            _ => false,
        },
    }
}

fn is_for_consent(request: &Request) -> bool {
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

//! The health checks that only the desktop can make.

use purser_core::wallets::Check;
use purser_service::DesktopProbe;
use tauri::async_runtime::spawn_blocking;

use crate::shell::Shell;
use crate::tray;

pub fn desktop(shell: Shell) -> DesktopProbe {
    Box::new(move || Box::pin(checks(shell.clone())))
}

async fn checks(shell: Shell) -> Vec<Check> {
    let tray = match tray::is_visible(&shell).await {
        true => Ok("The icon is in the tray.".to_owned()),
        false => {
            Err("This desktop shows no tray icons, so closing the window only minimises it."
                .to_owned())
        }
    };
    let notifications = match tokio::time::timeout(PATIENCE, spawn_blocking(notifications)).await {
        Ok(Ok(outcome)) => outcome,
        _ => Err("The notification service does not answer.".to_owned()),
    };
    vec![
        Check::new(
            "Tray",
            tray,
            "Turn on your panel's tray. GNOME needs the AppIndicator extension.",
        ),
        Check::new(
            "Notifications",
            notifications,
            "Start a notification service, and allow Purser's. Until then, requests open a window.",
        ),
    ]
}

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(4);

#[cfg(target_os = "linux")]
fn notifications() -> Result<String, String> {
    let server = notify_rust::get_server_information();
    server.map(|server| format!("{} shows them.", server.name)).map_err(|error| error.to_string())
}

/// These systems cannot be asked, only tried.
#[cfg(not(target_os = "linux"))]
fn notifications() -> Result<String, String> {
    let shown = notify_rust::Notification::new().summary("Purser's notifications work").show();
    shown
        .map(|_| "The system took a test notification.".to_owned())
        .map_err(|error| error.to_string())
}

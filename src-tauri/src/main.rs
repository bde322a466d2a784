//! The desktop shell: tray, notifications and windows around the wallet service.

#![cfg_attr(not(debug_assertions), windows_subsystem = "windows")]

mod action;
mod consent;
mod ipc;
mod links;
mod menu;
mod news;
mod notification;
mod phone;
mod probe;
#[path = "../../ui/src/protocol.rs"]
mod protocol;
#[path = "../../ui/src/route.rs"]
mod route;
mod shell;
mod startup;
mod tray;
mod windows;
mod wording;

use anyhow::{Context, Result};
use clap::Parser;
use purser_service::{Config, Instance, StartError};
use tauri::async_runtime::{block_on, spawn};
use tauri::{Manager, RunEvent};

use crate::route::Route;
use crate::shell::Shell;

/// Spending cards for AI agents.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The port on 127.0.0.1 where agents connect; 0 picks a free one
    #[arg(long, env = "PURSER_PORT", default_value_t = Config::default().port)]
    port: u16,
}

fn main() -> Result<()> {
    #[cfg(target_os = "linux")]
    avoid_blank_windows();
    let Arguments { port } = Arguments::parse();
    purser_service::init_logging();
    purser_service::forbid_core_dumps();
    // A desktop launch has no terminal to print to.
    run(port).inspect_err(|error| notification::say_before_exit(&format!("{error:#}")))
}

fn run(port: u16) -> Result<()> {
    let home = purser_service::default_home()?;
    let claim = block_on(Instance::claim(&home));
    if matches!(claim, Err(StartError::AlreadyRunning)) {
        anyhow::ensure!(
            block_on(purser_service::raise(&home))?,
            "This wallet is already open in `purser serve`, which has no window. \
             Stop that, then start Purser again."
        );
        return Ok(());
    }
    tauri::webview_version().context("Purser needs the system's web view (WebView2 on Windows)")?;

    let app = tauri::Builder::default()
        .invoke_handler(tauri::generate_handler![ipc::call])
        .on_window_event(windows::on_event)
        .setup(move |app| {
            let (shell, recoveries) = Shell::new(app.handle().clone());
            app.manage(shell.clone());
            windows::open(&shell, &Route::Home);
            spawn(startup::run(shell, claim, port, recoveries));
            Ok(())
        })
        .build(tauri::generate_context!())?;
    app.run(|_app, event| match event {
        // The last window closed. Cards go on working until the owner quits.
        RunEvent::ExitRequested { code: None, api, .. } => api.prevent_exit(),
        #[cfg(target_os = "macos")]
        RunEvent::Reopen { .. } => windows::raise(&_app.state::<Shell>()),
        _ => {}
    });
    Ok(())
}

/// WebKitGTK's DMA-BUF renderer draws nothing on NVIDIA drivers, and crashes some Wayland sessions.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "WebKitGTK takes this setting only from the environment")]
fn avoid_blank_windows() {
    const SWITCH: &str = "WEBKIT_DISABLE_DMABUF_RENDERER";
    if std::env::var_os(SWITCH).is_none() {
        // SAFETY: this is the first thing that `main` does, so there is no other thread.
        unsafe { std::env::set_var(SWITCH, "1") };
    }
}

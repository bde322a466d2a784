//! The commands that run until they are stopped.

use std::path::Path;

use purser_core::view::KeyStoreKind;
use purser_service::{Config, Instance, SANDBOX_PASSPHRASE};
use serde_json::json;

use crate::args::Serve;
use crate::output::Output;

pub async fn wallet(home: &Path, options: Serve, output: Output) -> anyhow::Result<()> {
    purser_service::init_logging();
    let stopped = stop_signal()?;
    let instance = Instance::claim(home).await?;
    let config = Config {
        port: options.port,
        rate_limit_per_minute: options.rate_limit,
        client_hosts: options.client_host,
        sandbox_url: options.sandbox_url,
        new_key_store: KeyStoreKind::File,
    };
    let service = instance.start(config).await?;
    let (mcp_url, account, sandbox_url) =
        (service.mcp_url(), service.account(), service.sandbox_url());
    output.print(&json!({ "mcp_url": mcp_url, "account": account, "sandbox_url": sandbox_url }), |_| {
        format!("Serving {mcp_url} for {account}, with play money (passphrase \"{SANDBOX_PASSPHRASE}\") on {sandbox_url}")
    })?;
    stopped.await;
    service.stop().await;
    Ok(())
}

pub async fn sandbox(home: &Path, port: u16, output: Output) -> anyhow::Result<()> {
    purser_service::init_logging();
    let stopped = stop_signal()?;
    let sandbox = purser_service::start_sandbox(home, port).await?;
    output.print(&json!({ "sandbox_url": sandbox.url() }), |_| {
        format!("The sandbox is on {}", sandbox.url())
    })?;
    stopped.await;
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}

//! `purser-bridge [PORT]`, which `purser mcp` turns into. It links nothing but the bridge.

use anyhow::Context;
use purser_bridge::Bridge;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    purser_service::forbid_core_dumps();
    let port = std::env::args_os().nth(1).map(|port| port.to_string_lossy().parse()).transpose();
    let port = port.context("This program is started by `purser mcp`.")?;
    Bridge::new(purser_service::default_home()?, port)?.run().await;
    Ok(())
}

//! `purser mcp`.

use std::path::PathBuf;

use purser_bridge::Bridge;

#[derive(clap::Args)]
pub struct Options {
    /// The wallet's MCP port [default: the one that it last used]
    #[arg(long, env = "PURSER_PORT")]
    port: Option<u16>,
}

pub async fn run(home: PathBuf, Options { port }: Options) -> anyhow::Result<()> {
    let bridge = Bridge::new(home, port)?;
    // A host keeps a bridge for each card all day, and the small program beside this one holds half
    // the memory. `exec` returns only where that is missing.
    #[cfg(unix)]
    if let Ok(program) = std::env::current_exe().and_then(std::fs::canonicalize) {
        use std::os::unix::process::CommandExt;
        let mut alone = std::process::Command::new(program.with_file_name("purser-bridge"));
        let _ = alone.args(port.map(|port| port.to_string())).exec();
    }
    bridge.run().await;
    Ok(())
}

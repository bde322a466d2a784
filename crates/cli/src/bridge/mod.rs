//! `purser mcp`: carries MCP between standard input and the running wallet's port. It keeps no
//! connection state that a restart of the wallet could break.

mod upstream;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use purser_core::{Code, Refusal};
use purser_mcp::MAX_BODY_BYTES;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use self::upstream::Upstream;

const TOKEN_VARIABLE: &str = "PURSER_CARD";
const LINES_QUEUED: usize = 16;
/// After the input ends, calls get this long to finish. Then they are cancelled.
const LAST_ANSWERS: Duration = Duration::from_secs(3);
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

#[derive(clap::Args)]
pub struct Options {
    /// The wallet's MCP port [default: the one that it last used]
    #[arg(long, env = "PURSER_PORT")]
    port: Option<u16>,
}

pub async fn run(home: PathBuf, options: Options) -> anyhow::Result<()> {
    let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
    let token = token.ok_or_else(|| {
        let message = format!(
            "Set {TOKEN_VARIABLE} to a card's token, or let `purser connect` write the entry."
        );
        Refusal::new(Code::InvalidRequest, message)
    })?;
    let upstream = Upstream::new(home, options.port.filter(|port| *port != 0), &token.into())
        .with_context(|| format!("{TOKEN_VARIABLE} does not hold a card's token."))?;
    let mut bridge =
        Bridge { upstream: Arc::new(upstream), calls: JoinSet::new(), open: HashMap::new() };

    let (sender, mut lines) = mpsc::channel(LINES_QUEUED);
    std::thread::spawn(move || read_lines(&sender));
    while let Some(line) = lines.recv().await {
        bridge.take(line);
    }
    let last_calls = async { while bridge.calls.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(LAST_ANSWERS, last_calls).await;
    Ok(())
}

struct Bridge {
    upstream: Arc<Upstream>,
    calls: JoinSet<()>,
    /// By request id.
    open: HashMap<Value, AbortHandle>,
}

impl Bridge {
    fn take(&mut self, line: Vec<u8>) {
        while self.calls.try_join_next().is_some() {}
        self.open.retain(|_, call| !call.is_finished());
        if line.len() > MAX_BODY_BYTES {
            return reject(INVALID_REQUEST, "A message can be at most 1 MiB.");
        }
        let message: Value = match serde_json::from_slice(&line) {
            Ok(message @ Value::Object(_)) => message,
            Ok(_) => return reject(INVALID_REQUEST, "Send one JSON-RPC object on each line."),
            Err(error) => return reject(PARSE_ERROR, &format!("This is not JSON: {error}.")),
        };
        match (message["method"].as_str(), message.get("id").cloned()) {
            (Some(_), Some(id)) => {
                let upstream = Arc::clone(&self.upstream);
                let call = self.calls.spawn(async move { upstream.relay(&message, line).await });
                self.open.insert(id, call);
            }
            // Hanging up is how the wallet learns of it, in every revision.
            (Some("notifications/cancelled"), None) => {
                if let Some(call) = self.open.remove(&message["params"]["requestId"]) {
                    call.abort();
                }
            }
            // The wallet asks nothing, and acts on no other notification.
            _ => {}
        }
    }
}

/// A line over the limit is cut just past it.
fn read_lines(lines: &mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MAX_BODY_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if line.pop_if(|last| *last == b'\n').is_none() && line.len() > MAX_BODY_BYTES {
            input.skip_until(b'\n')?;
        }
        if !line.trim_ascii().is_empty() && lines.blocking_send(line).is_err() {
            return Ok(());
        }
    }
}

fn reject(code: i32, message: &str) {
    let error = json!({ "code": code, "message": message });
    emit(json!({ "jsonrpc": "2.0", "id": null, "error": error }).to_string().as_bytes());
}

/// A host that has stopped reading closes the input too, which ends the bridge.
fn emit(message: &[u8]) {
    let _ = io::stdout().write_all(&[message, b"\n"].concat());
}

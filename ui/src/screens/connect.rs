//! The one line that plugs a card into an agent.

use leptos::prelude::*;
use purser_core::command::Command;
use purser_core::text;
use purser_core::view::CardAccess;

use crate::route::Route;
use crate::store::{Cards, Store, follow};
use crate::widgets::{CardFace, CopyLine, PageHeader, TryIt};

struct AgentHost {
    name: &'static str,
    /// With `{name}`, `{url}`, `{token}` and `{card_url}` to fill in.
    line: &'static str,
    instruction: &'static str,
}

const IN_A_TERMINAL: &str = "Run this in a terminal, then start the agent again.";
static HOSTS: [AgentHost; 5] = [
    AgentHost {
        name: "Claude Code",
        line: r#"claude mcp add --scope user --transport http {name} {url} --header "Authorization: Bearer {token}""#,
        instruction: IN_A_TERMINAL,
    },
    AgentHost {
        name: "Codex",
        line: "codex mcp add {name} --url {card_url}",
        instruction: IN_A_TERMINAL,
    },
    AgentHost {
        name: "Gemini CLI",
        line: r#"gemini mcp add -t http -s user -H "Authorization: Bearer {token}" {name} {url}"#,
        instruction: IN_A_TERMINAL,
    },
    AgentHost {
        name: "Any host",
        line: "{card_url}",
        instruction: "Add this as a streamable HTTP server in any MCP host on this computer.",
    },
    AgentHost {
        name: "Token",
        line: "{token}",
        instruction: "Send it as a bearer token, or put it in PURSER_CARD for “purser mcp”.",
    },
];

impl AgentHost {
    fn line_for(&self, access: &CardAccess) -> String {
        self.line
            .replace("{name}", &entry_name(&access.name))
            .replace("{url}", &access.mcp_url)
            .replace("{token}", access.token.expose())
            .replace("{card_url}", access.card_url.expose())
    }
}

/// Only letters, digits and hyphens, since an agent may have named the card and a shell reads this.
fn entry_name(card_name: &str) -> String {
    let name = card_name.to_ascii_lowercase();
    let parts = name.split(|character: char| !character.is_ascii_alphanumeric());
    ["purser"]
        .into_iter()
        .chain(parts.filter(|part| !part.is_empty()))
        .collect::<Vec<_>>()
        .join("-")
}

#[component]
pub fn ConnectPage(id: String) -> impl IntoView {
    let card = id.clone();
    let access = Store::get().watch(move || Command::Reveal { card: card.clone() });
    let (back, tried) = (Route::Card(id.clone()), id.clone());
    view! {
        <PageHeader title="Connect an agent" back />
        <div class="card-columns">
            <div>{Cards::get().follow(id, |card| view! { <CardFace card /> })}</div>
            <section class="panel stack">
                {follow(access, |access| view! { <Instructions access /> })}
            </section>
        </div>
        <footer class="actions">
            <TryIt card=Some(tried) />
            <a class="button" href=Route::Home.to_string()>"Done"</a>
        </footer>
    }
}

#[component]
fn Instructions(access: Memo<CardAccess>) -> impl IntoView {
    let chosen = RwSignal::new(&HOSTS[0]);
    let tab = move |host: &'static AgentHost| {
        view! {
            <button
                aria-pressed=move || (chosen.get().name == host.name).to_string()
                on:click=move |_| chosen.set(host)
            >
                {host.name}
            </button>
        }
    };
    view! {
        <h2>{move || format!("Plug in “{}”", text::visible(&access.read().name))}</h2>
        <div class="segments" role="group" aria-label="Agent">{HOSTS.iter().map(tab).collect_view()}</div>
        <p>{move || chosen.get().instruction}</p>
        <CopyLine line=Signal::derive(move || chosen.get().line_for(&access.read())) />
        <p class="hint">
            "Whoever has this line can spend within the card's terms. If it leaks, rotate the token."
        </p>
    }
}

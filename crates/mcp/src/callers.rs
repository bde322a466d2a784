//! What the server remembers of each card between requests: its pace, and its clients' names.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use purser_core::{Code, Refusal, text};
use purser_wallet::CardHandle;

const WINDOW: Duration = Duration::from_secs(60);
const MAX_CLIENT_CHARS: usize = 60;
const NAMES_PER_CARD: usize = 8;

pub(crate) struct Callers {
    calls_per_window: u32,
    cards: Mutex<HashMap<i64, Caller>>,
}

#[derive(Default)]
struct Caller {
    window: Option<(Instant, u32)>,
    /// By user agent, newest last. Older revisions name the client only in the handshake.
    names: Vec<(String, String)>,
}

impl Callers {
    pub fn new(calls_per_window: u32) -> Self {
        Self { calls_per_window, cards: Mutex::default() }
    }

    pub fn count_call(&self, card: &CardHandle) -> Result<(), Refusal> {
        if self.calls_per_window == 0 {
            return Ok(());
        }
        let mut cards = self.cards.lock();
        let window = &mut cards.entry(card.key()).or_default().window;
        window.take_if(|(opened, _)| opened.elapsed() >= WINDOW);
        let (opened, calls) = window.get_or_insert_with(|| (Instant::now(), 0));
        if *calls >= self.calls_per_window {
            let (limit, wait) =
                (self.calls_per_window, WINDOW.saturating_sub(opened.elapsed()).as_secs() + 1);
            return Err(Refusal::new(
                Code::TooManyRequests,
                format!("A card takes {limit} calls a minute. Wait {wait} seconds."),
            ));
        }
        *calls += 1;
        Ok(())
    }

    pub fn introduce(&self, card: &CardHandle, user_agent: &str, name: &str) {
        let (user_agent, mut cards) = (shortened(user_agent), self.cards.lock());
        let names = &mut cards.entry(card.key()).or_default().names;
        names.retain(|(known, _)| *known != user_agent);
        if names.len() == NAMES_PER_CARD {
            names.remove(0);
        }
        names.push((user_agent, shortened(name)));
    }

    /// The name from this request, or from the handshake, or else the user agent.
    pub fn client_name(
        &self,
        card: &CardHandle,
        user_agent: &str,
        stated: Option<&str>,
    ) -> Option<String> {
        let name = stated.map(shortened).unwrap_or_else(|| {
            let (user_agent, cards) = (shortened(user_agent), self.cards.lock());
            let introduced = cards
                .get(&card.key())
                .and_then(|caller| caller.names.iter().find(|(known, _)| *known == user_agent));
            introduced.map_or(user_agent, |(_, name)| name.clone())
        });
        Some(name).filter(|name| !name.is_empty())
    }
}

pub(crate) fn shortened(name: &str) -> String {
    text::quotable(name, MAX_CLIENT_CHARS)
}

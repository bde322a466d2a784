//! Keeps a stray click off the controls that approve, allow or revoke.

use leptos::ev;
use leptos::prelude::*;

use crate::protocol::ARMING_DELAY;

/// False for a moment after the control appears, and again whenever the window comes forward.
pub fn armed() -> Memo<bool> {
    let delays_running = RwSignal::new(0_u32);
    let delay = move || {
        *delays_running.write() += 1;
        set_timeout(move || _ = delays_running.try_update(|running| *running -= 1), ARMING_DELAY);
    };
    delay();
    let listener = window_event_listener(ev::focus, move |_| delay());
    on_cleanup(move || listener.remove());
    Memo::new(move |_| delays_running.get() == 0)
}

/// The second half of a double click would land on the next request.
pub fn is_repeat(click: &ev::MouseEvent) -> bool {
    click.detail() > 1
}

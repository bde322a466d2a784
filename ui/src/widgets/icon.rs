//! Line icons, as paths on a 24 by 24 grid.

use leptos::prelude::*;

pub const ALERT: &str = "M12 4 3 20h18zM12 10v4.5M12 17.3v.2";
pub const BACK: &str = "M14.5 5.5 8 12l6.5 6.5";
pub const BELL: &str = "M4.5 17h15L18 14.5V10a6 6 0 0 0-12 0v4.5zM10 20.5h4";
pub const CARD: &str =
    "M5 5.5h14a2 2 0 0 1 2 2v9a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2v-9a2 2 0 0 1 2-2zM3 10h18M7 15h3";
pub const CHECK: &str = "m5 12.5 4.5 4.5L19 7.5";
pub const COPY: &str = "M9 9h11v11H9zM5.5 15H4V4h11v1.5";
pub const CROSS: &str = "m6 6 12 12M18 6 6 18";
pub const FROST: &str =
    "M12 3v18M4.2 7.5l15.6 9M4.2 16.5l15.6-9M9.5 4.5 12 7l2.5-2.5M9.5 19.5 12 17l2.5 2.5";
pub const LIST: &str = "M9 6.5h11M9 12h11M9 17.5h11M4 6.5h1M4 12h1M4 17.5h1";
pub const LOCK: &str = "M5.5 11h13v9h-13zM8.5 11V7.5a3.5 3.5 0 0 1 7 0V11";
pub const OUTSIDE: &str = "M14 4.5h5.5V10M19.5 4.5 11 13M17.5 14v5.5h-13v-13H10";
pub const PHONE: &str =
    "M8.5 3h7a2 2 0 0 1 2 2v14a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zM11 17.5h2";
pub const PLAY: &str = "M8 5.5v13L18.5 12z";
pub const PLUS: &str = "M12 5v14M5 12h14";
pub const SLIDERS: &str = "M4 7.5h16M4 16.5h16M15 4.5v6M9 13.5v6";
pub const WALLET: &str =
    "M4 7a2 2 0 0 1 2-2h11v4M4 7v10a2 2 0 0 0 2 2h14V9H6a2 2 0 0 1-2-2zM15.5 14h1";

#[component]
pub fn Icon(glyph: &'static str) -> impl IntoView {
    view! { <svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=glyph /></svg> }
}

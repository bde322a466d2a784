//! Long lists of cards, drawn a few at a time so that a thousand cost no more than a dozen.

use leptos::prelude::*;

const MORE: usize = 48;

/// The newest `at_first` of `ids`, and a list item with a button for older ones.
pub fn newest_few<V: IntoView + 'static>(
    ids: Memo<Vec<String>>,
    at_first: usize,
    draw: impl Fn(String) -> V + Clone + Send + 'static,
) -> impl IntoView {
    let most = RwSignal::new(at_first);
    let left_out = move || ids.read().len().saturating_sub(most.get());
    view! {
        <For each=move || ids.get().into_iter().skip(left_out()) key=String::clone children=draw />
        <Show when=move || { left_out() > 0 }>
            <li class="more">
                <button class="quiet" on:click=move |_| *most.write() += MORE>
                    {move || format!("Show older ({})", left_out())}
                </button>
            </li>
        </Show>
    }
}

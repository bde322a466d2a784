use leptos::prelude::*;
use leptos::{ev, html};

/// A modal dialog, open for as long as it is mounted. The browser traps focus and handles Escape.
#[component]
pub fn Dialog(
    #[prop(into)] title: String,
    on_dismiss: impl Fn() + 'static,
    children: Children,
) -> impl IntoView {
    let dialog = NodeRef::<html::Dialog>::new();
    Effect::new(move || _ = dialog.get().map(|dialog| dialog.show_modal()));
    view! {
        <dialog node_ref=dialog aria-labelledby="dialog-title" on:close=move |_: ev::Event| on_dismiss()>
            // Focus starts here, so that a stray key presses no button.
            <h2 id="dialog-title" tabindex="-1" autofocus>{title}</h2>
            {children()}
        </dialog>
    }
}

/// Asks before something that cannot be undone.
#[component]
pub fn Question(
    open: RwSignal<bool>,
    title: &'static str,
    detail: &'static str,
    verb: &'static str,
    on_yes: impl Fn() + Copy + Send + Sync + 'static,
) -> impl IntoView {
    let yes = move |_| {
        on_yes();
        open.set(false);
    };
    view! {
        <Show when=move || open.get()>
            <Dialog title on_dismiss=move || open.set(false)>
                <p>{detail}</p>
                <footer class="actions">
                    <button on:click=move |_| open.set(false)>"Cancel"</button>
                    <button class="danger solid" on:click=yes>{verb}</button>
                </footer>
            </Dialog>
        </Show>
    }
}

use leptos::prelude::*;
use qrcode::render::svg;

/// Dark on white in both themes, as scanners expect. Text that no code can hold draws nothing.
#[component]
pub fn QrCode(text: String, label: &'static str) -> impl IntoView {
    let code = qrcode::QrCode::new(text).ok()?;
    let picture = code.render::<svg::Color<'_>>().module_dimensions(5, 5).build();
    let source = format!("data:image/svg+xml,{}", js_sys::encode_uri_component(&picture));
    Some(view! { <img class="qr-code" src=source alt=label /> })
}

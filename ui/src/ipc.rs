//! Calls from a window to the shell.

use js_sys::JSON;
use leptos::task::spawn_local;
use purser_core::command::Command;
use purser_core::{Code, Refusal};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

use crate::protocol::Request;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = ["__TAURI__", "core"], catch)]
    async fn invoke(command: &str, arguments: JsValue) -> Result<JsValue, JsValue>;
}

pub async fn call<T: DeserializeOwned>(request: Request) -> Result<T, Refusal> {
    let arguments = serde_json::json!({ "request": request }).to_string();
    let arguments = JSON::parse(&arguments).map_err(|error| unreadable(&error))?;
    match invoke("call", arguments).await {
        Ok(reply) => decode(&reply),
        Err(refusal) => Err(decode(&refusal).unwrap_or_else(|_| unreadable(&refusal))),
    }
}

pub async fn run<T: DeserializeOwned>(command: Command) -> Result<T, Refusal> {
    call(Request::Wallet(Box::new(command))).await
}

/// For requests whose only answer is what the shell then does.
pub fn tell(request: Request) {
    spawn_local(async move {
        if let Err(refusal) = call::<()>(request).await {
            leptos::logging::error!("{refusal}");
        }
    });
}

fn decode<T: DeserializeOwned>(value: &JsValue) -> Result<T, Refusal> {
    let json = JSON::stringify(value).ok().and_then(|json| json.as_string()).unwrap_or_default();
    serde_json::from_str(&json).map_err(|error| unreadable(&error))
}

fn unreadable(cause: &dyn std::fmt::Debug) -> Refusal {
    Refusal::new(Code::Unavailable, format!("The window could not read Purser's answer: {cause:?}"))
}

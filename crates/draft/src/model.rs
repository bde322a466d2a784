//! One question to an OpenAI-compatible endpoint.

use std::time::Duration;

use purser_chain::http;
use purser_core::drafting::Model;
use purser_core::{Code, Refusal, words};
use reqwest::StatusCode;
use serde_json::{Value, json};
use url::Url;

use crate::intent::{self, unusable};
use crate::notes::quoted;

const MAX_ANSWER_BYTES: usize = 256 * 1024;
const MAX_TIMEOUT_SECS: u64 = 600;
const MAX_SETTING_BYTES: usize = 500;

pub fn check(model: &Model) -> Result<(), Refusal> {
    check_endpoint(&model.url, model.key.as_ref().map(|key| key.expose()))?;
    if !(1..=MAX_SETTING_BYTES).contains(&model.name.trim().len()) {
        return Err(Refusal::invalid("model", "must name a model that the endpoint serves"));
    }
    if !(1..=MAX_TIMEOUT_SECS).contains(&model.timeout_secs) {
        return Err(Refusal::invalid(
            "timeout",
            format!("must be 1 to {MAX_TIMEOUT_SECS} seconds"),
        ));
    }
    Ok(())
}

pub fn check_endpoint(url: &Url, key: Option<&str>) -> Result<(), Refusal> {
    let has_login = !url.username().is_empty() || url.password().is_some();
    if !matches!(url.scheme(), "http" | "https")
        || has_login
        || url.as_str().len() > MAX_SETTING_BYTES
    {
        return Err(Refusal::invalid(
            "url",
            "must be an http or https address with no login in it",
        ));
    }
    let Some(key) = key else { return Ok(()) };
    if url.scheme() == "http" && !http::is_loopback(url) {
        return Err(Refusal::invalid("url", "must be https, or the key would travel in the clear"));
    }
    if !(1..=MAX_SETTING_BYTES).contains(&key.len())
        || !key.bytes().all(|byte| byte.is_ascii_graphic())
    {
        return Err(Refusal::invalid("key", "is empty, too long, or has spaces in it"));
    }
    Ok(())
}

/// Gives the JSON in the model's answer.
pub async fn ask(model: &Model, instructions: &str, text: &str) -> Result<Value, Refusal> {
    let (example, its_answer) = intent::example();
    let turns = [
        ("system", instructions),
        ("user", example),
        ("assistant", &its_answer.to_string()),
        ("user", text),
    ];
    let messages = turns.map(|(role, content)| json!({ "role": role, "content": content }));
    let plain = json!({ "model": model.name, "messages": messages });
    let mut strict = plain.clone();
    strict["temperature"] = 0.into();
    strict["response_format"] = json!({
        "type": "json_schema",
        "json_schema": { "name": "card", "strict": true, "schema": intent::schema() },
    });
    let (status, reply) = match post(model, &strict).await? {
        // Not every model takes a schema or a temperature.
        (StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY, _) => {
            post(model, &plain).await?
        }
        answer => answer,
    };
    let reason = reply["error"]["message"].as_str().or(reply["error"].as_str());
    let reason = reason.map(|reason| match &model.key {
        Some(key) => reason.replace(key.expose(), "…"),
        None => reason.to_owned(),
    });
    match (status, reply["choices"][0]["message"]["content"].as_str()) {
        // Its reason may quote part of the key.
        (StatusCode::UNAUTHORIZED, _) => Err(failed(model, "refuses the key")),
        _ if !status.is_success() => {
            let reason = reason.map(|reason| format!(": {}", quoted(&reason))).unwrap_or_default();
            Err(failed(model, &format!("answered {status}{reason}")))
        }
        (_, None) => Err(failed(model, "does not answer as OpenAI's API does")),
        (_, Some(content)) => json_in(content).ok_or_else(|| unusable("it is not valid JSON")),
    }
}

async fn post(model: &Model, question: &Value) -> Result<(StatusCode, Value), Refusal> {
    let no_answer = |cause: String| failed(model, &format!("did not answer: {cause}"));
    let explain = |error: reqwest::Error| match error.is_timeout() {
        true => {
            let limit = words::counted(model.timeout_secs, "second");
            failed(model, &format!("did not answer within {limit}"))
        }
        false => no_answer(http::cause(error)),
    };
    let client = http::builder_for(&model.url).timeout(Duration::from_secs(model.timeout_secs));
    let url = format!("{}/chat/completions", model.url.as_str().trim_end_matches('/'));
    let mut request = client.build().map_err(explain)?.post(url).json(question);
    if let Some(key) = &model.key {
        request = request.bearer_auth(key.expose());
    }
    let response = request.send().await.map_err(explain)?;
    let status = response.status();
    let body = http::body_within(response, MAX_ANSWER_BYTES).await.map_err(no_answer)?;
    Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
}

/// Models think aloud first, and wrap JSON in prose or a code fence.
fn json_in(content: &str) -> Option<Value> {
    let answer = content.rsplit("</think>").next()?;
    serde_json::Deserializer::from_str(&answer[answer.find('{')?..]).into_iter().next()?.ok()
}

fn failed(model: &Model, what: &str) -> Refusal {
    let place = model.url.origin().ascii_serialization();
    Refusal::new(Code::Unavailable, format!("The model at {place} {what}. Nothing was drafted."))
}

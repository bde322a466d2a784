//! What the browser shows. No page has a form or a script.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use html_escape::encode_quoted_attribute as escape;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
const STYLE: &str = ":root{color-scheme:light dark}\
    body{font:1.1rem/1.5 system-ui,sans-serif;max-width:34rem;margin:15vh auto;padding:0 1.5rem}\
    samp{display:block;font-size:1.6rem;overflow-wrap:anywhere;user-select:all}";

pub(super) fn waiting(client: &str, request_id: &str) -> Response {
    let body = format!(
        "<p>“<bdi>{}</bdi>” asks to use a card. Choose one in Purser's window, if it shows this request:</p>\
         <samp>{request_id}</samp>\
         <p>With no window, run <code>purser oauth allow {request_id} --card NAME</code>.</p>",
        escape(client)
    );
    ([(header::REFRESH, "1")], page("Continue in Purser", &body)).into_response()
}

pub(super) fn code(client: &str, code: &str) -> Response {
    let body =
        format!("<p>Paste this into “<bdi>{}</bdi>”:</p><samp>{code}</samp>", escape(client));
    page("Your code", &body)
}

pub(super) fn open_app(client: &str, link: &str) -> Response {
    let body = format!(
        "<p><a href=\"{}\">Return to “<bdi>{}</bdi>”</a>, then close this tab.</p>",
        escape(link),
        escape(client)
    );
    ([(header::REFRESH, format!("0; url={link}"))], page("Purser has answered", &body))
        .into_response()
}

pub(super) fn problem(status: StatusCode, message: &str) -> Response {
    (status, page("Nothing was connected", &format!("<p>{}</p>", escape(message)))).into_response()
}

fn page(title: &str, body: &str) -> Response {
    let html = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>{title}</title>\
         <style>{STYLE}</style><h1>{title}</h1>{body}</html>"
    );
    let headers =
        [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    (headers, Html(html)).into_response()
}

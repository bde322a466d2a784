//! The Bazaar catalogue: listing and search.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

const DEFAULT_PAGE_SIZE: usize = 20;
const MAX_PAGE_SIZE: usize = 100;

type Catalogue = Arc<[Value]>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Selection {
    #[serde(default)]
    query: String,
    r#type: Option<String>,
    network: Option<String>,
    scheme: Option<String>,
    asset: Option<String>,
    pay_to: Option<String>,
    limit: Option<usize>,
    /// A search's cursor is an offset too.
    #[serde(default, alias = "cursor")]
    offset: usize,
}

impl Selection {
    fn admits(&self, entry: &Value) -> bool {
        let matches = |wanted: &Option<String>, field: &Value| {
            wanted.as_ref().is_none_or(|wanted| {
                field.as_str().is_some_and(|text| text.eq_ignore_ascii_case(wanted))
            })
        };
        matches(&self.r#type, &entry["type"])
            && entry["accepts"].as_array().into_iter().flatten().any(|offer| {
                matches(&self.network, &offer["network"])
                    && matches(&self.scheme, &offer["scheme"])
                    && matches(&self.asset, &offer["asset"])
                    && matches(&self.pay_to, &offer["payTo"])
            })
    }

    /// How many of the query's words the entry has.
    fn relevance(&self, entry: &Value) -> usize {
        let text = ["resource", "description", "serviceName", "tags"]
            .map(|field| entry[field].to_string());
        let text = text.join(" ").to_lowercase();
        self.query.to_lowercase().split_whitespace().filter(|word| text.contains(word)).count()
    }

    fn limit(&self) -> usize {
        self.limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE)
    }

    fn page<'a>(&self, entries: &[&'a Value]) -> Vec<&'a Value> {
        entries.iter().copied().skip(self.offset).take(self.limit()).collect()
    }
}

pub fn routes(catalogue: Vec<Value>) -> Router {
    Router::new()
        .route("/facilitator/discovery/resources", get(list))
        .route("/facilitator/discovery/search", get(search))
        .with_state(Catalogue::from(catalogue))
}

async fn list(
    State(catalogue): State<Catalogue>,
    Query(selection): Query<Selection>,
) -> Json<Value> {
    let entries: Vec<_> = catalogue.iter().filter(|entry| selection.admits(entry)).collect();
    Json(json!({
        "x402Version": 2,
        "items": selection.page(&entries),
        "pagination": { "limit": selection.limit(), "offset": selection.offset, "total": entries.len() },
    }))
}

async fn search(
    State(catalogue): State<Catalogue>,
    Query(selection): Query<Selection>,
) -> Json<Value> {
    let is_hit =
        |entry: &Value| selection.query.trim().is_empty() || selection.relevance(entry) > 0;
    let mut hits: Vec<_> =
        catalogue.iter().filter(|entry| selection.admits(entry) && is_hit(entry)).collect();
    hits.sort_by_cached_key(|entry| Reverse(selection.relevance(entry)));
    let next = selection.offset.saturating_add(selection.limit());
    let cursor = (next < hits.len()).then(|| next.to_string());
    Json(json!({
        "x402Version": 2,
        "resources": selection.page(&hits),
        "partialResults": cursor.is_some(),
        "pagination": { "limit": selection.limit(), "cursor": cursor },
    }))
}

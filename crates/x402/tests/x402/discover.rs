use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::Query;
use axum::routing::get;
use axum::{Json, Router};
use proptest::prelude::*;
use purser_chain::Network;
use purser_core::{Code, Refusal};
use purser_x402::{Fetcher, Listing, search_catalogue};
use serde_json::{Value, json};

use crate::fixtures::{item, networks, private, serve, v1};
use crate::fuzz::{damaged, seeded};

type Parameters = Query<BTreeMap<String, String>>;

async fn search(
    router: Router,
    query: &str,
    on: Option<&Network>,
) -> Result<Vec<Listing>, Refusal> {
    let base = format!("{}/x402/", serve(Router::new().nest("/x402/discovery", router)).await);
    let (fetcher, base) = (Fetcher::new(0), base.parse().unwrap());
    search_catalogue(&fetcher, &base, query, on, 99, &networks(), &private).await
}

fn catalogue() -> Value {
    let mut old = v1();
    old["resource"] = "https://b.example/old".into();
    old["accepts"][0]["description"] = "Old weather".into();
    old["accepts"][0]["outputSchema"] = json!({ "input": { "method": "put" } });
    json!({ "resources": [
        {
            "resource": "https://a.example/new", "x402Version": 2, "lastUpdated": 1,
            "description": format!("Weather\n{}", "x".repeat(9_000)), "accepts": [item(json!({}))],
            "extensions": { "bazaar": { "info": { "input": { "bodyType": "json" } } } },
        },
        old,
        { "resource": { "url": "https://c.example/", "description": "No offers" } },
        { "resource": "https://d.example/", "accepts": [item(json!({ "network": "solana" }))] },
        { "resource": "javascript:alert(1)" },
        null,
    ]})
}

#[tokio::test]
async fn each_shape_of_entry_is_read_and_bounded() {
    let router = Router::new().route("/search", get(async || Json(catalogue())));
    let found = search(router, "weather", None).await.unwrap();
    let summary: Vec<_> =
        found.iter().map(|l| (l.url.as_str(), l.method.as_str(), l.offers.len())).collect();
    assert_eq!(
        summary,
        [
            ("https://a.example/new", "POST", 1),
            ("https://b.example/old", "PUT", 1),
            ("https://c.example/", "GET", 0),
            ("https://d.example/", "GET", 0),
        ]
    );
    assert!(found[0].description.starts_with("Weather x") && found[0].description.len() < 510);
    assert_eq!(found[0].input, Some(json!({ "bodyType": "json" })));
    assert_eq!(found[1].description, "Old weather");
}

#[tokio::test]
async fn a_network_is_asked_for_and_enforced() {
    let answer = async |Query(given): Parameters| {
        assert_eq!(
            json!(given),
            json!({ "query": "a&b", "limit": "20", "network": "eip155:8453" })
        );
        Json(catalogue())
    };
    let router = Router::new().route("/search", get(answer));
    assert_eq!(search(router, "a&b", Some(&networks()[0])).await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_catalogue_without_search_is_listed_and_filtered_here() {
    let page = async |Query(given): Parameters| {
        let items: Vec<Value> = (given["offset"].parse().unwrap()..150)
            .take(100)
            .map(
                |n| json!({ "resource": format!("https://a.example/{n}"), "description": "Tides" }),
            )
            .collect();
        Json(json!({ "items": items }))
    };
    let found = search(Router::new().route("/resources", get(page)), "TIDES /149", None).await;
    assert!(matches!(&found.unwrap()[..], [only] if only.url.path() == "/149"));
}

#[tokio::test]
async fn a_broken_catalogue_is_not_an_empty_one() {
    for path in ["/search", "/elsewhere"] {
        let router = Router::new().route(path, get(async || "<html>"));
        assert_eq!(search(router, "x", None).await.unwrap_err().code, Code::Unavailable);
    }
}

#[test]
fn no_catalogue_panics() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let page = Arc::new(Mutex::new(String::new()));
    let served = Arc::clone(&page);
    let router = Router::new().fallback(move || std::future::ready(served.lock().unwrap().clone()));
    let base: url::Url = runtime.block_on(serve(router)).parse().unwrap();
    let (fetcher, networks) = (Fetcher::new(0), networks());
    // Or most edits would fall inside the long description.
    let sample = catalogue().to_string().replace(&"x".repeat(9_000), "");
    proptest!(seeded(), |(text in damaged(&[sample.as_str()]))| {
        *page.lock().unwrap() = text;
        let search = search_catalogue(&fetcher, &base, "a", None, 99, &networks, &private);
        prop_assert!(runtime.block_on(search).unwrap_or_default().len() <= 20);
    });
}

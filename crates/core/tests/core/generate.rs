//! Inputs for the property tests. The ranges are small, so that limits are met exactly and often.

use alloy_primitives::Address;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::{collection, option};
use purser_core::decide::{CardStatus, Standing, Usage};
use purser_core::terms::{Lifetime, OverLimit, PayTerms, Window};
use purser_core::{Addr, Host, HostPattern, Terms, UnixTime, Usdc};
use serde_json::Value;

pub use crate::fuzz::seeded;

pub const NOW: UnixTime = 1_800_000_000;

const PATTERNS: [&str; 6] = ["a.com", "a.com:443", "x.a.com", "*.a.com", "*.x.a.com:8443", "b.com"];
pub const URLS: [&str; 7] = [
    "https://a.com",
    "https://a.com:8443",
    "https://x.a.com",
    "https://y.x.a.com",
    "https://y.x.a.com:8443",
    "https://b.com",
    "https://xa.com",
];

pub fn parsed(json: Value) -> Terms {
    Terms::parse(&json.to_string()).expect("terms")
}

pub fn payee(number: u8) -> Addr {
    Addr(Address::repeat_byte(number))
}

pub fn host(url: &str) -> Host {
    Host::of(&url.parse().expect("a URL")).expect("a host")
}

pub fn unused(terms: Terms) -> Standing {
    let usage = Usage { spent_in_rates: vec![Usdc::ZERO; terms.rates().len()], ..Usage::default() };
    Standing { terms, status: CardStatus::Active, anchor: NOW, usage, set_aside: Usdc::ZERO }
}

pub fn amount() -> impl Strategy<Value = Usdc> {
    (1..12_u64).prop_map(Usdc::from_atoms)
}

pub fn pattern() -> impl Strategy<Value = HostPattern> {
    select(&PATTERNS[..]).prop_map(|text| text.parse().expect("a pattern"))
}

/// A payee, the site that asks, and an amount.
pub fn purchase() -> impl Strategy<Value = (Addr, Option<Host>, Usdc)> {
    ((1..4_u8).prop_map(payee), option::of(select(&URLS[..]).prop_map(host)), amount())
}

fn window() -> impl Strategy<Value = Window> {
    (amount(), select(&[60, 120, 90][..])).prop_map(|(amount, seconds)| Window { amount, seconds })
}

fn seldom<S: Strategy>(value: S) -> impl Strategy<Value = Option<S::Value>> {
    option::weighted(0.25, value)
}

prop_compose! {
    pub fn terms()(
        period in option::of(window()),
        lifetime in amount(),
        has_lifetime in any::<bool>(),
        rate in seldom(window()),
        per_tx_max in seldom(amount()),
        merchants in seldom(subsequence(vec![payee(1), payee(2)], 0..=2)),
        hosts in seldom(collection::vec(pattern(), 0..3)),
        blocked in seldom(pattern()),
        expiry in seldom(NOW + 1..NOW + 4),
        max_uses in seldom(1..4_u64),
        over_limit in seldom(select(&[OverLimit::Ask, OverLimit::Refuse][..])),
    ) -> Terms {
        let lifetime = (has_lifetime || period.is_none()).then_some(Lifetime { amount: lifetime });
        Terms {
            pay: Some(PayTerms { period, lifetime, rates: rate.into_iter().collect() }),
            blocked_hosts: blocked.into_iter().collect(),
            per_tx_max, merchants, hosts, expiry, max_uses, over_limit,
            ..Terms::default()
        }
    }
}

use proptest::prelude::*;
use purser_core::HostPattern;

use crate::generate::{URLS, host, pattern, seeded};

#[test]
fn patterns_are_kept_in_one_form() {
    for (typed, kept) in [
        (" API.Example.com. ", "api.example.com"),
        ("*.example.org", "*.example.org"),
        ("https://example.com:443/path?query", "example.com:443"),
        ("example.com/login?next=https://other.org", "example.com"),
        ("bücher.de", "xn--bcher-kva.de"),
        ("0x7f.1:8123", "127.0.0.1:8123"),
        ("[::1]:80", "[::1]:80"),
    ] {
        assert_eq!(typed.parse::<HostPattern>().unwrap().to_string(), kept);
    }
}

#[test]
fn what_is_no_host_is_refused() {
    let long = "a.".repeat(130) + "com";
    for typed in ["", "*", "*.", "a.*.com", "*a.com", "*.127.0.0.1", "a b", "a:99999", "a@b", &long]
    {
        assert!(typed.parse::<HostPattern>().is_err(), "{typed}");
    }
}

#[test]
fn a_pattern_matches_whole_labels_and_its_port() {
    for (pattern, url, matches) in [
        ("example.com", "http://EXAMPLE.com.:81/", true),
        ("example.com", "https://api.example.com", false),
        ("example.com", "https://example.com.other.org", false),
        ("example.com", "https://example.com@other.org", false),
        ("*.example.com", "https://a.b.example.com", true),
        ("*.example.com", "https://example.com", false),
        ("*.example.com", "https://notexample.com", false),
        ("example.com:443", "https://example.com", true),
        ("example.com:443", "http://example.com", false),
    ] {
        let parsed: HostPattern = pattern.parse().unwrap();
        assert_eq!(parsed.matches(&host(url)), matches, "{pattern} on {url}");
        assert_eq!(parsed.names(&host(url)), matches && !pattern.starts_with('*'));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_pattern_covers_another_exactly_if_it_matches_all_its_hosts(wide in pattern(), own in pattern()) {
        let matches_all = URLS.map(host).iter().all(|host| wide.matches(host) || !own.matches(host));
        prop_assert_eq!(wide.covers(&own), matches_all);
    }

    #[test]
    fn what_is_accepted_prints_and_reads_back(typed in "(\\*\\.)?[a-c0-9.:/_é-]{1,10}") {
        if let Ok(pattern) = typed.parse::<HostPattern>() {
            prop_assert_eq!(pattern.to_string().parse(), Ok(pattern));
        }
    }
}

use proptest::prelude::*;
use purser_core::decide::{Decision, Lineage, Spend, WalletLimits};
use purser_core::narrow::{check_subcard, inherit, loosened_fields};
use purser_core::{Addr, Code, DAY_SECS, Host, Terms, Usdc};
use serde_json::json;

use crate::generate::{NOW, parsed, payee, purchase, seeded, terms, unused};

fn parent() -> Terms {
    parsed(json!({
        "pay": {
            "period": { "amount": "10", "seconds": 600 },
            "lifetime": { "amount": "50" },
            "rates": [{ "amount": "2", "seconds": 60 }],
        },
        "perTxMax": "1", "merchants": [payee(1)], "hosts": ["*.a.com"], "blockedHosts": ["x.a.com"],
        "expiry": NOW + 2 * DAY_SECS, "maxUses": 5, "networks": ["base"], "overLimit": "refuse",
    }))
}

#[test]
fn what_a_subcard_leaves_out_is_inherited() {
    assert_eq!(inherit(Terms::default(), &parent(), NOW), parent());
    let own = json!({ "pay": { "lifetime": { "amount": "3" } }, "hosts": ["y.a.com"], "blockedHosts": ["b.com"] });
    let child = inherit(parsed(own), &parent(), NOW);
    assert_eq!((child.period(), child.lifetime()), (parent().period(), Some(Usdc::whole(3))));
    assert_eq!((&child.merchants, child.blocked_hosts.len()), (&None, 2));
    assert_eq!(check_subcard(&child, &parent()), Ok(()));
}

#[test]
fn a_single_use_card_lasts_a_day_unless_its_parent_ends_sooner_and_has_no_subcards() {
    for (now, expiry) in [(NOW, NOW + DAY_SECS), (NOW + DAY_SECS + 5, NOW + 2 * DAY_SECS)] {
        let child = inherit(parsed(json!({ "maxUses": 1, "subcards": true })), &parent(), now);
        assert_eq!((child.expiry, child.allows_subcards()), (Some(expiry), false));
    }
}

#[test]
fn a_wider_term_is_named() {
    for (own, field) in [
        (json!({ "pay": { "period": { "amount": "10.000001", "seconds": 600 } } }), "pay.period"),
        (json!({ "pay": { "period": { "amount": "10", "seconds": 599 } } }), "pay.period"),
        (json!({ "pay": { "lifetime": { "amount": "51" } } }), "pay.lifetime"),
        (json!({ "pay": { "rates": [{ "amount": "3", "seconds": 60 }] } }), "pay.rates"),
        (json!({ "perTxMax": "1.01" }), "perTxMax"),
        (json!({ "merchants": [payee(1), payee(2)] }), "merchants"),
        (json!({ "hosts": ["a.com"] }), "hosts"),
        (json!({ "contract": { "targets": [payee(3)], "selectors": ["f()"] } }), "contract"),
        (json!({ "expiry": NOW + 2 * DAY_SECS + 1 }), "expiry"),
        (json!({ "maxUses": 6 }), "maxUses"),
        (json!({ "networks": ["base", "polygon"] }), "networks"),
        (json!({ "overLimit": "ask" }), "overLimit"),
        (json!({ "chainOnly": true }), "chainOnly"),
    ] {
        let child = inherit(parsed(own), &parent(), NOW);
        let refusal = check_subcard(&child, &parent()).unwrap_err();
        assert_eq!(
            (refusal.code, refusal.field.as_deref()),
            (Code::ExceedsParentTerms, Some(field))
        );
        assert_eq!(loosened_fields(&child, &parent()).first(), Some(&field));
    }
}

#[test]
fn an_edit_to_a_period_that_resets_at_other_moments_loosens() {
    let every =
        |seconds| parsed(json!({ "pay": { "period": { "amount": "1", "seconds": seconds } } }));
    assert_eq!(loosened_fields(&every(90), &every(60)), ["pay.period.seconds"]);
    assert!(loosened_fields(&every(120), &every(60)).is_empty());
}

/// 2 for allow, 1 for ask and 0 for refuse, of a new card that stands alone.
fn leniency(terms: &Terms, (to, host, amount): &(Addr, Option<Host>, Usdc), now: u64) -> u8 {
    let spend = Spend {
        network: "base",
        to: Some(*to),
        host: host.as_ref(),
        amount: *amount,
        fee: Usdc::ZERO,
    };
    match Lineage(vec![unused(terms.clone())]).decide(&WalletLimits::default(), &spend, now) {
        Decision::Allow => 2,
        Decision::Ask(_) => 1,
        Decision::Refuse(_) => 0,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn terms_fit_themselves(terms in terms()) {
        prop_assert_eq!(check_subcard(&inherit(Terms::default(), &terms, NOW), &terms), Ok(()));
        prop_assert!(loosened_fields(&terms, &terms).is_empty());
    }

    #[test]
    fn terms_that_pass_as_narrower_allow_nothing_new(
        outer in terms(),
        candidates in proptest::collection::vec(terms(), 8),
        purchases in proptest::collection::vec((purchase(), NOW..NOW + 4), 8),
    ) {
        let inherited = candidates.iter().map(|own| inherit(own.clone(), &outer, NOW));
        let subcards = inherited.filter(|child| check_subcard(child, &outer).is_ok());
        let edits = candidates.iter().filter(|edit| loosened_fields(edit, &outer).is_empty());
        for inner in subcards.chain(edits.cloned()) {
            for (purchase, now) in &purchases {
                prop_assert!(leniency(&inner, purchase, *now) <= leniency(&outer, purchase, *now));
            }
        }
    }
}

use proptest::prelude::*;
use purser_core::{Addr, HostPattern, PaymentId, Terms, Usdc, narrow, text, words};

use crate::fuzz::{damaged, seeded};
use crate::generate::{NOW, terms};

const ADDRESS: &str = "0x209693Bc6afc0C5328bA36FaF03C514EF312287C";
const HOSTS: [&str; 3] = ["*.example.org:8443", "https://bücher.example./a?b=c://d", "[::1]:80"];
const TERMS: [&str; 2] = [
    r#"{"pay":{"period":{"amount":"10","seconds":604800},"rates":[{"amount":"1","seconds":60}]},"hosts":["*.a.com"],"expiry":1900000000}"#,
    r#"{"pay":{"lifetime":{"amount":"1,000.50"}},"perTxMax":"2","maxUses":1,"chainOnly":true}"#,
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_amount_panics(typed in damaged(&["1.50", "$1,000.50", "1,5 USDC", "0.000001"])) {
        if let Ok(amount) = typed.parse::<Usdc>() {
            prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        }
    }

    #[test]
    fn no_address_host_or_id_panics(
        address in damaged(&[ADDRESS]),
        host in damaged(&HOSTS),
        id in damaged(&["pay_1a2b3c4d5e6f7a8b"]),
    ) {
        let _ = (address.parse::<Addr>(), host.parse::<HostPattern>(), id.parse::<PaymentId>());
    }

    #[test]
    fn no_terms_panic(json in damaged(&TERMS), parent in terms()) {
        if let Ok(own) = Terms::parse(&json) {
            let _ = own.validate_root(NOW);
            let child = narrow::inherit(own, &parent, NOW);
            if child.validate(NOW).is_ok() {
                let _ = narrow::check_subcard(&child, &parent);
                let _ = words::describe(&child, Some(&parent), |time| time.to_string());
            }
        }
    }

    #[test]
    fn any_text_can_be_shown(typed in damaged(&["=1;\"+é\u{202e}\n"]), chars in 0..12_usize) {
        let _ = text::card_name(&typed);
        for shown in [text::excerpt(&typed, chars), text::spreadsheet_cell(&typed)] {
            prop_assert_eq!(text::visible(&shown), shown);
        }
    }
}

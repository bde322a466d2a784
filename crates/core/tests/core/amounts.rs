use proptest::prelude::*;
use purser_core::Usdc;

use crate::generate::seeded;

#[test]
fn amounts_are_read_as_people_type_them() {
    for (typed, atoms) in [
        ("1", 1_000_000),
        ("0.000001", 1),
        (".5", 500_000),
        ("1.5000000000", 1_500_000),
        (" $1,000.50 ", 1_000_500_000),
        ("1,000,000", 1_000_000_000_000),
        ("1,50", 1_500_000),
        ("5 USD", 5_000_000),
        ("0,500", 500_000),
        ("2 USDC", 2_000_000),
        ("1000000000", Usdc::MAX.atoms()),
    ] {
        assert_eq!(typed.parse(), Ok(Usdc::from_atoms(atoms)), "{typed}");
    }
}

#[test]
fn a_bad_amount_is_refused_with_its_cause() {
    let causes: [(&str, &[&str]); 5] = [
        (
            "not an amount",
            &["", ".", "1e3", "0x10", "+1", "1 000", "1.2.3", "1.000,50", "NaN", "１"],
        ),
        ("negative", &["-1", "$-1", "\u{2212}1", "-0"]),
        ("six decimals", &["0.0000001", "1.1234567"]),
        ("above the limit", &["1000000000.000001", "18446744073709551616"]),
        ("ambiguous", &["1,500", "999,000"]),
    ];
    for (cause, inputs) in causes {
        for typed in inputs {
            let error = typed.parse::<Usdc>().unwrap_err().to_string();
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }
}

#[test]
fn amounts_print_with_two_decimals_or_as_many_as_they_need() {
    for (atoms, text) in [(0, "0.00"), (1, "0.000001"), (1_500_000, "1.50"), (1_234_000, "1.234")] {
        assert_eq!(Usdc::from_atoms(atoms).to_string(), text);
    }
}

#[test]
fn a_json_number_is_no_amount() {
    assert!(serde_json::from_str::<Usdc>("1.5").is_err());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_printed_reads_back(atoms in prop_oneof![0..3_000_000_u64, 0..=Usdc::MAX.atoms()]) {
        let amount = Usdc::from_atoms(atoms);
        prop_assert_eq!(amount.to_string().parse(), Ok(amount));
    }

    #[test]
    fn no_text_gives_more_than_the_limit(typed in "[0-9]{0,22}[.,]?[0-9]{0,8}|[0-9.,$ é-]{0,12}") {
        prop_assert!(typed.parse::<Usdc>().unwrap_or_default() <= Usdc::MAX);
    }

    #[test]
    fn arithmetic_saturates(one: u64, other: u64) {
        let (left, right) = (Usdc::from_atoms(one), Usdc::from_atoms(other));
        prop_assert!(left + right >= left.max(right));
        prop_assert_eq!((left - right) + left.min(right), left);
    }
}

use alloy_primitives::Address;
use proptest::prelude::*;
use purser_core::Addr;

use crate::generate::seeded;

const USDC: &str = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";

#[test]
fn one_letter_case_needs_no_checksum_and_prints_with_one() {
    for typed in [USDC, &USDC.to_lowercase(), &USDC.to_uppercase(), &format!(" {USDC}\n")] {
        assert_eq!(typed.parse::<Addr>().unwrap().to_string(), USDC);
    }
    assert_eq!(USDC.parse::<Addr>().unwrap().short(), "0x833589…A02913");
}

#[test]
fn a_bad_address_is_refused_with_its_cause() {
    for (typed, cause) in [
        ("", "not an address"),
        ("alice.eth", "not an address"),
        (&USDC[2..], "not an address"),
        (&USDC[..41], "not an address"),
        (&format!("{USDC}0"), "not an address"),
        (&format!("0x{}", &USDC[..40]), "not an address"),
        (&format!("0x{}", "é".repeat(20)), "not an address"),
        (&USDC.replace("fCD", "fcD"), "checksum"),
        (&Address::ZERO.to_string(), "zero address"),
    ] {
        let error = typed.parse::<Addr>().unwrap_err().to_string();
        assert!(error.contains(cause), "{typed}: {error}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_printed_reads_back_and_a_letter_in_the_wrong_case_does_not(bytes: [u8; 20]) {
        let address = Addr(bytes.into());
        let text = address.to_string();
        prop_assert_eq!(text.parse(), Ok(address));

        let capitals: Vec<char> = text.chars().filter(char::is_ascii_uppercase).collect();
        if let [first, _, ..] = capitals[..] {
            let mistyped = text.replacen(first, &first.to_lowercase().to_string(), 1);
            prop_assert!(mistyped.parse::<Addr>().is_err());
        }
    }
}

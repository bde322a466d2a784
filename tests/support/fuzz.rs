//! Shared by the crates' property tests. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override the
//! settings.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

pub fn seeded() -> Config {
    Config {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Mostly one of `samples` with a few edits, as arbitrary text seldom gets past the first check.
pub fn damaged(samples: &[&str]) -> BoxedStrategy<String> {
    let samples: Vec<String> = samples.iter().map(|sample| (*sample).to_owned()).collect();
    let marks = r#"[-\[\](){}"'\\/:;,.=*$#%@_ \n]{0,3}"#;
    let noise = prop_oneof!["[0-9]{0,24}", "[a-zA-Z ]{0,4}", marks, "(?s).{0,3}"];
    let cut = prop_oneof![7 => 0..3_usize, 1 => 0..400_usize];
    let edits = prop::collection::vec((any::<Index>(), cut, noise), 0..4);
    let edited = (select(samples), edits).prop_map(|(sample, edits)| {
        let mut letters: Vec<char> = sample.chars().collect();
        for (place, cut, noise) in edits {
            let start = place.index(letters.len() + 1);
            let end = letters.len().min(start + cut);
            letters.splice(start..end, noise.chars());
        }
        letters.into_iter().collect::<String>()
    });
    prop_oneof![1 => "(?s).{0,200}", 7 => edited].boxed()
}

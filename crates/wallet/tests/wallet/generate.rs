//! Cards of every kind, from a seed.

use purser_chain::Address;
use serde_json::{Value, json};

use crate::support::contracts::till_terms;
use crate::support::{Random, WEEK, with};

pub const PAYEES: [Address; 3] =
    [Address::repeat_byte(0xa1), Address::repeat_byte(0xa2), Address::repeat_byte(0xa3)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    ChainOnly,
    Contract,
    Swap,
    PayAndContract,
    ChainOnlyAndSwap,
}

pub const KINDS: [Kind; 6] = [
    Kind::Plain,
    Kind::ChainOnly,
    Kind::Contract,
    Kind::Swap,
    Kind::PayAndContract,
    Kind::ChainOnlyAndSwap,
];

/// A card that expires does so 10 days after `now`.
pub fn terms(kind: Kind, random: &mut Random, now: u64) -> Value {
    let mut terms = match kind {
        Kind::Plain => budget(random),
        Kind::ChainOnly => chain_only(random),
        Kind::Contract => till(random),
        Kind::Swap => swap(random),
        Kind::PayAndContract => with(budget(random), till(random)),
        Kind::ChainOnlyAndSwap => with(chain_only(random), swap(random)),
    };
    if random.one_in(2) {
        terms["expiry"] = json!(now + 10 * 86_400);
    }
    terms
}

fn budget(random: &mut Random) -> Value {
    let period = json!({ "amount": random.cents(200..=900), "seconds": WEEK });
    let lifetime = json!({ "amount": random.cents(200..=1_500) });
    let pay = [
        json!({ "period": period }),
        json!({ "lifetime": lifetime }),
        json!({ "period": period, "lifetime": lifetime }),
    ];
    json!({ "pay": random.pick(&pay) })
}

fn chain_only(random: &mut Random) -> Value {
    let merchants = random.pick(&[json!(null), json!(PAYEES[..1]), json!(PAYEES[..2])]);
    let uses = random.pick(&[None, Some(2), Some(4)]);
    with(budget(random), json!({ "chainOnly": true, "merchants": merchants, "maxUses": uses }))
}

fn till(random: &mut Random) -> Value {
    till_terms(random.cents(50..=300), random.within(1..=3))
}

fn swap(random: &mut Random) -> Value {
    let contract = json!({ "swap": true, "perTradeMax": random.cents(50..=300) });
    json!({ "contract": contract, "maxUses": random.within(1..=3) })
}

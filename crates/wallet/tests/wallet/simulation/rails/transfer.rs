use serde_json::json;

use super::{Order, Rail};
use crate::support::{Random, World, new_address};

pub struct Transfer;

impl Rail for Transfer {
    fn order(&self, _: &World, random: &mut Random) -> Order {
        let amount = if random.one_in(3) { random.cents(100..=300) } else { random.cents(1..=20) };
        Order { tool: "pay", arguments: json!({ "to": new_address(), "amount": amount }) }
    }
}

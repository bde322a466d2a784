use futures::future::LocalBoxFuture;
use serde_json::Value;

use super::{Order, Rail};
use crate::support::contracts::{self, TILL, approve, pull};
use crate::support::{Random, World, usdc};

pub struct Contract;

impl Rail for Contract {
    fn order(&self, world: &World, random: &mut Random) -> Order {
        let amount = random.cents(1..=110);
        let arguments = contracts::calls(&[approve(TILL, amount), pull(world.account, amount)]);
        Order { tool: "execute", arguments }
    }

    fn terms(&self) -> Option<Value> {
        Some(contracts::till_terms(usdc("1"), 50))
    }

    fn set_up<'a>(&self, world: &'a World) -> LocalBoxFuture<'a, ()> {
        Box::pin(contracts::deploy(&world.chain))
    }
}

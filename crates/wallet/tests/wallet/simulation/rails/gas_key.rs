use serde_json::json;

use super::transfer::Transfer;
use super::{Order, Rail};
use crate::support::{Random, World};

/// A transfer again, but the gas key takes over from a relayer that fails, where it has coins.
pub struct GasKey;

impl GasKey {
    pub async fn fund(world: &World) {
        let key = world.run(json!({ "wallet": "receive" })).await["gas_key"].take();
        world.chain.control("anvil_setBalance", json!([key, "0xde0b6b3a7640000"])).await;
    }
}

impl Rail for GasKey {
    fn order(&self, world: &World, random: &mut Random) -> Order {
        Transfer.order(world, random)
    }

    fn signing_step(&self) -> &'static str {
        "eth_sendRawTransaction"
    }
}

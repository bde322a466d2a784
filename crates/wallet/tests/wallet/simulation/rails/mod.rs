//! The ways to pay. A new one is a file here and an entry in [`RAILS`].

mod contract;
mod gas_key;
mod phone;
mod transfer;
mod visa;
mod x402;

use futures::future::LocalBoxFuture;
use serde_json::Value;

pub use self::gas_key::GasKey;
use super::Checked;
use crate::support::front::SEND;
use crate::support::{Random, World};

pub const RAILS: &[&dyn Rail] = &[
    &transfer::Transfer,
    &GasKey,
    &x402::Float,
    &x402::Delegated,
    &contract::Contract,
    &visa::Visa,
];

/// A call of a paying tool, which the simulation repeats until it is answered.
pub struct Order {
    pub tool: &'static str,
    pub arguments: Value,
}

pub trait Rail: Sync {
    /// Now and then it should be beyond a budget of 2 USDC, so that the owner is asked.
    fn order(&self, world: &World, random: &mut Random) -> Order;

    /// What a card needs besides a budget.
    fn terms(&self) -> Option<Value> {
        None
    }

    /// The request, as the front names it, with which a signature leaves the wallet.
    fn signing_step(&self) -> &'static str {
        SEND
    }

    /// Runs before a wallet's first card.
    fn set_up<'a>(&self, _world: &'a World) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Runs once the faults are gone, to do what only the owner can.
    fn wind_up<'a>(&self, _world: &'a World) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Compares the closed ledger with what the chain cannot show.
    fn check<'a>(&self, _world: &'a World, _ledger: &'a [Value]) -> LocalBoxFuture<'a, Checked> {
        Box::pin(async { Ok(()) })
    }
}

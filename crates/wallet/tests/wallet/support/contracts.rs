//! The worst that a contract card's target can be: one that keeps the USDC and gives nothing back.

use alloy::primitives::{Address, Bytes, U256, hex};
use alloy::sol_types::SolCall;
use purser_chain::Execution;
use purser_core::Usdc;
use serde_json::{Value, json};

use super::chain::CHAIN_ID;
use super::{Chain, USDC};

alloy::sol! {
    function pull(address from, uint256 amount);
    function approve(address spender, uint256 amount);
    function allowance(address owner, address spender) returns (uint256);
    function exactInputSingle((address, address, uint24, address, uint256, uint256, uint160) swap);
}

/// Takes, for any caller, what an account has approved to it.
pub const TILL: Address = Address::repeat_byte(0x71);

pub fn router() -> Address {
    purser_core::contract::swap_router(CHAIN_ID).expect("a router").0
}

/// Puts the till in place, and a stand-in for the router that takes `amountIn` from its caller.
pub async fn deploy(chain: &Chain) {
    const FIRST_ARGUMENT: &str = "600435";
    const CALLER: &str = "33";
    chain.control("anvil_setCode", json!([TILL, taker(FIRST_ARGUMENT, 0x24)])).await;
    chain.control("anvil_setCode", json!([router(), taker(CALLER, 0x84)])).await;
}

/// Code that calls `USDC.transferFrom(from, this, amount)`, and reverts if that does.
fn taker(push_from: &str, amount_offset: u8) -> Bytes {
    let call = [
        "6323b872dd60e01b5f52",                    // The selector
        &format!("{push_from}600452"),             // from
        "30602452",                                // to
        &format!("60{amount_offset:02x}35604452"), // amount
        &format!("5f5f60645f5f73{USDC:x}5af1"),    // CALL
    ]
    .concat();
    let success = call.len() / 2 + 6;
    hex::decode(format!("{call}60{success:02x}575f5ffd5b00")).expect("hex").into()
}

pub fn till_terms(per_trade_max: Usdc, uses: u64) -> Value {
    let contract = json!({
        "targets": [TILL], "selectors": [pullCall::SIGNATURE], "tokens": [USDC], "perTradeMax": per_trade_max,
    });
    json!({ "contract": contract, "maxUses": uses })
}

pub fn approve(spender: Address, amount: Usdc) -> Execution {
    Execution::call(USDC, &approveCall { spender, amount: U256::from(amount.atoms()) })
}

pub fn pull(from: Address, amount: Usdc) -> Execution {
    Execution::call(TILL, &pullCall { from, amount: U256::from(amount.atoms()) })
}

pub fn swap(recipient: Address, amount: Usdc) -> Execution {
    let amount = U256::from(amount.atoms());
    let swap = (USDC, TILL, Default::default(), recipient, amount, U256::ZERO, Default::default());
    Execution::call(router(), &exactInputSingleCall { swap })
}

/// The arguments of `execute`.
pub fn calls(calls: &[Execution]) -> Value {
    json!({ "calls": calls })
}

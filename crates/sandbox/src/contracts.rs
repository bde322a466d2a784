//! The addresses and interfaces that the sandbox itself calls.

use alloy::primitives::{Address, B256, Bytes, U256, address};
use alloy::sol;
use alloy::sol_types::{SolCall, SolValue};

pub const CHAIN_ID: u64 = 31337;

pub const USDC: Address = address!("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913");
pub const MANAGER: Address = address!("0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3");
pub const DELEGATOR: Address = address!("0x63c0c19a282a1B52b07dD5a65b58948A07DAE32B");

/// 1Shot's two addresses on Base.
pub const RELAYER: Address = address!("0x26a529124f0bbf9af9d8f9f84a43efe47cf1199a");
pub const FEE_COLLECTOR: Address = address!("0xE936e8FAf4A5655469182A49a505055B71C17604");

/// Owns the manager and USDC, and mints.
pub const ADMIN: Address = address!("0x00000000000000000000000000000000000ad814");
pub const FACILITATOR: Address = address!("0xfac1000000000000000000000000000000000402");

/// The accounts that the sandbox sends from. It holds no key for them, and needs none.
pub const OPERATORS: [Address; 3] = [ADMIN, RELAYER, FACILITATOR];

pub const USDC_NAME: &str = "USD Coin";

sol! {
    #[derive(serde::Deserialize)]
    struct Caveat {
        address enforcer;
        bytes terms;
        bytes args;
    }

    #[derive(serde::Deserialize)]
    struct Delegation {
        address delegate;
        address delegator;
        bytes32 authority;
        Caveat[] caveats;
        uint256 salt;
        bytes signature;
    }

    interface Manager {
        function redeemDelegations(bytes[] contexts, bytes32[] modes, bytes[] executions);
    }

    interface Usdc {
        function mint(address to, uint256 amount);
        function transfer(address to, uint256 amount);
    }
}

/// A call that a delegator's account is asked to make.
#[derive(serde::Deserialize)]
pub struct Execution {
    pub target: Address,
    pub value: U256,
    pub data: Bytes,
}

/// The manager call that redeems each execution, in single mode, against its chain of delegations.
pub fn redeem<'a>(
    redemptions: impl IntoIterator<Item = (&'a [Delegation], &'a Execution)>,
) -> Bytes {
    let (mut contexts, mut executions) = (Vec::new(), Vec::new());
    for (delegations, Execution { target, value, data }) in redemptions {
        contexts.push(delegations.abi_encode().into());
        executions.push((target, value, data).abi_encode_packed().into());
    }
    let modes = vec![B256::ZERO; contexts.len()];
    Manager::redeemDelegationsCall { contexts, modes, executions }.abi_encode().into()
}

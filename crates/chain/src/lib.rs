//! Networks, delegations and their caveats, signing, and the two services that Purser talks to:
//! an Ethereum node and the relayer.

mod audit;
pub mod authority;
pub mod calls;
pub mod contracts;
mod delegation;
mod eip3009;
mod error;
mod gas;
pub mod http;
mod key;
mod network;
mod node;
mod outside;
mod proof;
mod relayer;
mod rule;
mod trade;
mod typed;

pub use alloy::eips::eip7702::SignedAuthorization as Upgrade;
pub use alloy::primitives::{Address, B256, Bytes, U256};
pub use audit::{Activity, Redeemed};
pub use delegation::{Caveat, Delegation, Execution, permission_context};
pub use eip3009::TransferAuthorization;
pub use error::Error;
pub use gas::{GasPrice, Transaction};
pub use key::Key;
pub use network::Network;
pub use node::{AccountCode, Block, BlockTag, Node};
pub use outside::OutsideTransfer;
pub use proof::{Landing, Proof};
pub use relayer::{Bundle, Quote, Redemption, Relayer, RelayerTerms, TaskStatus};
pub use rule::Rule;
pub use typed::TypedData;

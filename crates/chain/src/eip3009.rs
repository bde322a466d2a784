use alloy::primitives::{Address, B256, Bytes, U256};
use alloy::sol_types::{Eip712Domain, SolStruct, eip712_domain};
use purser_core::{UnixTime, Usdc};

use crate::{Execution, Key, Network, Proof, contracts};

alloy::sol! {
    struct TransferWithAuthorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }
}

/// A USDC transfer that anyone may submit once `from` has signed it (EIP-3009).
///
/// It is valid from time zero, so that no clock can find it early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransferAuthorization {
    pub from: Address,
    pub to: Address,
    pub amount: Usdc,
    pub valid_before: UnixTime,
    pub nonce: B256,
}

impl TransferAuthorization {
    pub fn proof(&self) -> Proof {
        Proof::Authorization { payer: self.from, nonce: self.nonce }
    }

    pub fn sign(&self, payer: &Key, network: &Network) -> Bytes {
        let domain = usdc_domain(network, &network.usdc_name);
        let message = TransferWithAuthorization {
            from: self.from,
            to: self.to,
            value: U256::from(self.amount.atoms()),
            validAfter: U256::ZERO,
            validBefore: U256::from(self.valid_before),
            nonce: self.nonce,
        };
        payer.sign_digest(message.eip712_signing_hash(&domain))
    }

    /// Signs it, and gives the call that submits it.
    pub fn submission(&self, payer: &Key, network: &Network) -> Execution {
        let call = contracts::transferWithAuthorizationCall {
            from: self.from,
            to: self.to,
            value: U256::from(self.amount.atoms()),
            validAfter: U256::ZERO,
            validBefore: U256::from(self.valid_before),
            nonce: self.nonce,
            signature: self.sign(payer, network),
        };
        Execution::call(network.usdc, &call)
    }
}

pub(crate) fn usdc_domain(network: &Network, name: &str) -> Eip712Domain {
    eip712_domain! {
        name: name.to_owned(),
        version: "2",
        chain_id: network.chain_id,
        verifying_contract: network.usdc,
    }
}

use alloy::eips::eip7702::Authorization;
use alloy::primitives::{Address, B256, Bytes, Signature, U256};
use alloy::signers::SignerSync;
use alloy::signers::local::Secp256k1Signer;
use zeroize::Zeroizing;

use crate::{Upgrade, contracts};

/// A secp256k1 key. Debug output shows only its address.
#[derive(Clone, Debug)]
pub struct Key(Secp256k1Signer);

impl Key {
    /// `None` unless `secret` is 32 bytes within the curve's order.
    pub fn from_secret(secret: &[u8]) -> Option<Self> {
        Secp256k1Signer::from_slice(secret).ok().map(Self)
    }

    pub fn random() -> Self {
        Self(Secp256k1Signer::random())
    }

    pub fn secret(&self) -> Zeroizing<[u8; 32]> {
        Zeroizing::new(self.0.to_bytes().0)
    }

    pub fn address(&self) -> Address {
        self.0.address()
    }

    /// 65 bytes: r, s and v of 27 or 28.
    pub fn sign_digest(&self, digest: B256) -> Bytes {
        self.signature(digest).as_bytes().into()
    }

    /// Signs the EIP-7702 upgrade to MetaMask's stateless delegator, for one chain.
    pub fn sign_upgrade(&self, chain_id: u64, account_nonce: u64) -> Upgrade {
        let authorization = Authorization {
            chain_id: U256::from(chain_id),
            address: contracts::STATELESS_DELEGATOR,
            nonce: account_nonce,
        };
        let signature = self.signature(authorization.signature_hash());
        authorization.into_signed(signature)
    }

    fn signature(&self, digest: B256) -> Signature {
        self.0.sign_hash_sync(&digest).expect("a valid key can sign any 32 bytes")
    }
}

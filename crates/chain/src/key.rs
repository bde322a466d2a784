use std::sync::OnceLock;

use alloy::eips::eip7702::Authorization;
use alloy::primitives::{Address, B256, Bytes, Signature, U256};
use secp256k1::{Message, SECP256K1, SecretKey};
use zeroize::Zeroizing;

use crate::{Upgrade, contracts};

/// A secp256k1 key, wiped when dropped. It is boxed, so that moving it leaves no copy behind.
#[derive(Clone)]
pub struct Key {
    secret: Box<Zeroizing<[u8; 32]>>,
    /// Worked out when first asked for, as that costs nearly as much as a signature.
    address: OnceLock<Address>,
}

impl Key {
    /// `None` unless `secret` is 32 bytes within the curve's order.
    pub fn from_secret(secret: &[u8]) -> Option<Self> {
        let secret = Box::new(Zeroizing::new(secret.try_into().ok()?));
        SecretKey::from_byte_array(**secret).ok()?.non_secure_erase();
        Some(Self { secret, address: OnceLock::new() })
    }

    pub fn random() -> Self {
        Self::from_secret(&*Zeroizing::new(B256::random().0)).unwrap_or_else(Self::random)
    }

    pub fn secret(&self) -> Zeroizing<[u8; 32]> {
        (*self.secret).clone()
    }

    pub fn address(&self) -> Address {
        *self.address.get_or_init(|| {
            let public = self.with_secret_key(|key| key.public_key(SECP256K1));
            Address::from_raw_public_key(&public.serialize_uncompressed()[1..])
        })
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

    pub(crate) fn signature(&self, digest: B256) -> Signature {
        let message = Message::from_digest(digest.0);
        let (recovery, signature) = self
            .with_secret_key(|key| SECP256K1.sign_ecdsa_recoverable(message, key))
            .serialize_compact();
        Signature::from_bytes_and_parity(&signature, i32::from(recovery) == 1)
    }

    fn with_secret_key<T>(&self, work: impl FnOnce(&SecretKey) -> T) -> T {
        let mut key = SecretKey::from_byte_array(**self.secret)
            .expect("it was checked when the key was made");
        let result = work(&key);
        key.non_secure_erase();
        result
    }
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Key({})", self.address())
    }
}

//! Bearer tokens: 256 random bits, which are looked up by their hash.

use purser_chain::B256;
use purser_core::Secret;
use sha2::{Digest, Sha256};

pub(crate) fn random_token(prefix: &str) -> Secret {
    format!("{prefix}{}", alloy::hex::encode(B256::random())).into()
}

pub(crate) fn hash(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

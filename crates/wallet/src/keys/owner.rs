//! The owner key, and the keys that derive from it.
//!
//! Every key that can hold funds has a bounded index, so the recovery phrase alone finds them all.

use alloy::signers::local::MnemonicBuilder;
use alloy::signers::local::coins_bip39::{English, Entropy, Mnemonic};
use purser_chain::{Bytes, Key};
use purser_core::Secret;
use zeroize::Zeroizing;

use super::cipher;
use crate::{Error, Result};

/// Root cards that can be issued between two resets.
pub(crate) const MAX_ROOT_CARDS: u32 = 4_096;
/// Approved purchases that can be open at once.
pub(crate) const MAX_APPROVAL_PAYERS: u32 = 256;

const AUTHENTICATION_LABEL: &str = "authentication";

/// Unsealed for one action, then dropped.
pub(crate) struct OwnerKey {
    key: Key,
    /// Empty for an imported key.
    phrase: Secret,
}

impl OwnerKey {
    /// The first account of a new twelve-word phrase.
    pub(super) fn generate() -> Result<Self> {
        let entropy = Entropy::Sixteen(alloy::primitives::FixedBytes::random().0);
        let phrase = Secret::from(Mnemonic::<English>::new_from_entropy(entropy).to_phrase());
        let signer = MnemonicBuilder::<English>::default().phrase(phrase.expose()).build();
        let key = signer.ok().and_then(|signer| Key::from_secret(signer.to_bytes().as_slice()));
        Ok(Self { key: key.ok_or(Error::Damaged("recovery phrase"))?, phrase })
    }

    pub(super) fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new([&self.key.secret()[..], self.phrase.expose().as_bytes()].concat())
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let (key, phrase) = bytes.split_at_checked(32)?;
            Some(Self { key: Key::from_secret(key)?, phrase: str::from_utf8(phrase).ok()?.into() })
        };
        read().ok_or(Error::Damaged("owner key"))
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    /// `generation` rises with each reset.
    pub fn card_key(&self, generation: u64, index: u32) -> Key {
        cipher::derive(&self.key, &format!("card/{generation}/{index}"))
    }

    pub fn allowance_key(&self, generation: u64) -> Key {
        cipher::derive(&self.key, &format!("allowance/{generation}"))
    }

    pub fn guardian_key(&self, generation: u64) -> Key {
        cipher::derive(&self.key, &format!("guardian/{generation}"))
    }

    /// A tag for `data` that only this key can make.
    pub fn authenticate(&self, data: &[u8]) -> Bytes {
        cipher::encrypt(&cipher::derive_bytes(&self.key, AUTHENTICATION_LABEL), &[], data).into()
    }

    pub fn is_authentic(&self, data: &[u8], tag: &[u8]) -> bool {
        cipher::decrypt(&cipher::derive_bytes(&self.key, AUTHENTICATION_LABEL), tag, data).is_some()
    }
}

/// Derives from the allowance key, because a click has no passphrase.
pub(crate) fn approval_payer(allowance_key: &Key, index: u32) -> Key {
    cipher::derive(allowance_key, &format!("payer/{index}"))
}

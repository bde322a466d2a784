//! The owner key, sealed with the passphrase, and the storage key that guards every other secret.

mod cipher;
mod keychain;
mod owner;

use std::path::Path;

use purser_chain::{Address, B256, Bytes, Key};
use purser_core::view::KeyStoreKind;
use purser_core::{Addr, Code, Secret};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

pub(crate) use self::cipher::derive;
use self::cipher::{CipherKey, Stretch};
use self::keychain::Place;
pub(crate) use self::owner::{MAX_APPROVAL_PAYERS, MAX_ROOT_CARDS, OwnerKey, approval_payer};
use crate::store::settings::Setting;
use crate::{Error, OpenError, Result};

/// Says which wallet a database belongs to, and where its keys are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub id: String,
    pub account: Address,
    pub key_store: KeyStoreKind,
}

impl Setting for Identity {
    const NAME: &str = "identity";
}

/// The keychain item. It stays far below Windows' limit of 2,560 bytes.
#[derive(Serialize, Deserialize)]
struct Item {
    version: u32,
    storage_key: Secret,
    stretch: Stretch,
    /// Authenticated together with the account's address.
    sealed_owner: Bytes,
}

/// What the wallet can decrypt unattended. The keychain is read once, at the start.
pub(crate) struct Vault {
    pub identity: Identity,
    storage_key: CipherKey,
    stretch: Stretch,
    sealed_owner: Bytes,
}

impl Vault {
    /// Makes a new owner key and stores it. Blocks.
    pub fn create(
        folder: &Path,
        key_store: KeyStoreKind,
        passphrase: &Secret,
        play_money: bool,
    ) -> Result<Self, OpenError> {
        let owner = OwnerKey::generate()?;
        let account = owner.key().address();
        let stretch = if play_money { Stretch::token() } else { Stretch::strong() };
        let seal_key =
            stretch.key(passphrase.expose()).ok_or(Error::Damaged("passphrase setting"))?;
        let item = Item {
            version: 1,
            storage_key: alloy::hex::encode(B256::random()).into(),
            stretch,
            sealed_owner: cipher::encrypt(&seal_key, &owner.to_bytes(), account.as_slice()).into(),
        };
        let identity =
            Identity { id: alloy::hex::encode(&B256::random()[..8]), account, key_store };
        let json =
            Zeroizing::new(serde_json::to_string(&item).map_err(|_| Error::Damaged("key item"))?);
        Place::new(key_store, folder, &identity.id).write(&json, false)?;
        // Reading it back proves that the store kept it, before any money depends on that.
        Self::open(folder, identity)
    }

    /// Blocks, for as long as the system asks the user to unlock the keychain.
    pub fn open(folder: &Path, identity: Identity) -> Result<Self, OpenError> {
        let place = Place::new(identity.key_store, folder, &identity.id);
        let lost =
            || OpenError::KeysLost { account: Addr(identity.account), place: place.to_string() };
        let item: Item = serde_json::from_str(&place.read()?.ok_or_else(lost)?)
            .map_err(|_| Error::Damaged("key item"))?;
        let mut storage_key = CipherKey::default();
        alloy::hex::decode_to_slice(item.storage_key.expose(), &mut *storage_key)
            .map_err(|_| Error::Damaged("storage key"))?;
        Ok(Self { identity, storage_key, stretch: item.stretch, sealed_owner: item.sealed_owner })
    }

    /// Blocks while the passphrase is stretched.
    pub fn unseal_owner(&self, passphrase: &Secret) -> Result<OwnerKey> {
        let key =
            self.stretch.key(passphrase.expose()).ok_or(Error::Damaged("passphrase setting"))?;
        let bytes = cipher::decrypt(&key, &self.sealed_owner, self.identity.account.as_slice())
            .ok_or_else(|| {
                Error::refused(Code::WrongPassphrase, "That is not this wallet's passphrase.")
            })?;
        OwnerKey::from_bytes(&bytes)
    }

    pub fn seal(&self, plain: &[u8]) -> Vec<u8> {
        cipher::encrypt(&self.storage_key, plain, &[])
    }

    pub fn unseal(&self, sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        cipher::decrypt(&self.storage_key, sealed, &[]).ok_or(Error::Damaged("secret"))
    }

    pub fn seal_key(&self, key: &Key) -> Vec<u8> {
        self.seal(&*key.secret())
    }

    pub fn unseal_key(&self, sealed: &[u8]) -> Result<Key> {
        Key::from_secret(&self.unseal(sealed)?).ok_or(Error::Damaged("key"))
    }
}

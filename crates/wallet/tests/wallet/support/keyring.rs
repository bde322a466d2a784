//! What a test wallet's files give up without the passphrase, and its use past all of Purser's checks.

use std::collections::{BTreeSet, HashMap};

use alloy::primitives::hex;
use alloy::sol_types::SolValue;
use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use purser_chain::contracts::{MANAGER, SelectedGroup, redeemDelegationsCall};
use purser_chain::{
    Address, B256, Bytes, Delegation, Execution, Key, Rule, U256, permission_context,
};
use rusqlite::types::ValueRef;
use serde_json::Value;

use super::World;
use super::chain::CHAIN_ID;

const NONCE_BYTES: usize = 24;

pub struct Keyring {
    cipher: XChaCha20Poly1305,
    pub keys: HashMap<Address, Key>,
    /// Every delegation in the database, whatever that says of its state.
    pub delegations: Vec<Delegation>,
    redeemer: Address,
}

impl Keyring {
    /// Tries the storage key on every value in the key file and the database.
    pub fn of(world: &World) -> Self {
        let files = std::fs::read_dir(world.folder.path()).expect("the folder").flatten();
        let mut files =
            files.filter(|file| file.file_name().to_string_lossy().starts_with("keys-"));
        let item = std::fs::read(files.next().expect("a key file").path()).expect("the key file");
        let item: Value = serde_json::from_slice(&item).expect("JSON");
        let storage_key = hex::decode(item["storage_key"].as_str().expect("a key")).expect("hex");
        let mut ring = Self {
            cipher: XChaCha20Poly1305::new_from_slice(&storage_key).expect("32 bytes"),
            keys: HashMap::new(),
            delegations: Vec::new(),
            redeemer: world.chain.outsider.address(),
        };
        ring.search(&item);

        let db = world.database();
        let mut tables =
            db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'").expect("SQL");
        for table in tables.query_map((), |row| row.get::<_, String>(0)).expect("tables").flatten()
        {
            let mut select = db.prepare(&format!("SELECT * FROM {table}")).expect("SQL");
            let columns = select.column_count();
            let mut rows = select.query(()).expect("rows");
            while let Some(row) = rows.next().expect("a row") {
                for column in 0..columns {
                    match row.get_ref(column).expect("a value") {
                        ValueRef::Blob(sealed) => ring.unseal(sealed),
                        ValueRef::Text(text) => {
                            ring.search(&serde_json::from_slice(text).unwrap_or_default())
                        }
                        _ => {}
                    }
                }
            }
        }
        ring
    }

    fn search(&mut self, json: &Value) {
        self.delegations.extend(serde_json::from_value(json.clone()).ok());
        match json {
            Value::String(text) => self.unseal(&hex::decode(text).unwrap_or_default()),
            Value::Array(items) => items.iter().for_each(|item| self.search(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.search(field)),
            _ => {}
        }
    }

    fn unseal(&mut self, sealed: &[u8]) {
        let Some((nonce, sealed)) = sealed.split_first_chunk::<NONCE_BYTES>() else { return };
        let plain = self.cipher.decrypt(&XNonce::from(*nonce), sealed).unwrap_or_default();
        if let Some(key) = plain.get(..32).and_then(Key::from_secret) {
            self.keys.insert(key.address(), key);
        }
    }

    pub fn seal(&self, key: &Key) -> Vec<u8> {
        let nonce = [7; NONCE_BYTES];
        let sealed = self.cipher.encrypt(&XNonce::from(nonce), &key.secret()[..]);
        [&nonce[..], &sealed.expect("a ciphertext")].concat()
    }

    /// The calls that try `execution` under `root`, with a leaf that has no caveats: one for each
    /// group of its OR wrapper.
    pub fn redemptions(&self, root: &Delegation, execution: &Execution) -> Vec<Execution> {
        (0..groups(root)).filter_map(|group| self.redemption(root, group, execution)).collect()
    }

    pub fn redemption(
        &self,
        root: &Delegation,
        group: usize,
        execution: &Execution,
    ) -> Option<Execution> {
        let leaf = root.child(self.redeemer, &[]).signed(self.keys.get(&root.delegate)?, CHAIN_ID);
        let mut root = root.clone();
        for caveat in &mut root.caveats {
            if let Some(Rule::AnyOf(groups)) = Rule::decode(caveat) {
                let index = group.min(groups.len() - 1);
                let args = vec![Bytes::new(); groups[index].len()];
                caveat.args = SelectedGroup { groupIndex: U256::from(index), caveatArgs: args }
                    .abi_encode()
                    .into();
            }
        }
        let call = redeemDelegationsCall {
            contexts: vec![permission_context(&[leaf, root])],
            modes: vec![B256::ZERO],
            executions: vec![execution.packed()],
        };
        Some(Execution::call(MANAGER, &call))
    }

    /// Whether the chain would let the holder of `root` make `execution` in any way.
    pub async fn can(&self, world: &World, root: &Delegation, execution: &Execution) -> bool {
        self.way(world, root, execution).await.is_some()
    }

    /// Makes `execution` under `root`, and gives whether the chain let it.
    pub async fn redeem(&self, world: &World, root: &Delegation, execution: &Execution) -> bool {
        match self.way(world, root, execution).await {
            Some(call) => world.chain.send(&call).await,
            None => false,
        }
    }

    async fn way(
        &self,
        world: &World,
        root: &Delegation,
        execution: &Execution,
    ) -> Option<Execution> {
        assert!(self.keys.contains_key(&root.delegate), "the key of {} is not here", root.delegate);
        for call in self.redemptions(root, execution) {
            if world.chain.accepts(&call).await {
                return Some(call);
            }
        }
        None
    }

    /// The delegations that open with a nonce of their own.
    pub fn guardians(&self) -> Vec<&Delegation> {
        let is_guardian =
            |root: &&Delegation| matches!(Rule::decode(&root.caveats[0]), Some(Rule::AnyOf(_)));
        self.delegations
            .iter()
            .filter(is_guardian)
            .filter(|root| self.keys.contains_key(&root.delegate))
            .collect()
    }

    /// Makes `execution` under whichever of the guardian's powers allows it.
    pub async fn redeem_as_guardian(&self, world: &World, execution: &Execution) -> bool {
        for root in self.guardians() {
            if self.redeem(world, root, execution).await {
                return true;
            }
        }
        false
    }
}

/// How many groups a redeemer can choose from.
pub fn groups(root: &Delegation) -> usize {
    let count = |caveat| {
        if let Some(Rule::AnyOf(groups)) = Rule::decode(caveat) { groups.len() } else { 1 }
    };
    root.caveats.iter().map(count).max().unwrap_or(1)
}

/// The addresses that `root` pins a call's first argument to.
pub fn pinned(root: &Delegation) -> BTreeSet<Address> {
    fn within(rule: Rule) -> Vec<Address> {
        match rule {
            Rule::Calldata { offset: 4, bytes } => Vec::from_iter(Address::abi_decode(&bytes).ok()),
            Rule::AnyOf(groups) => groups.into_iter().flatten().flat_map(within).collect(),
            _ => Vec::new(),
        }
    }
    root.caveats.iter().filter_map(Rule::decode).flat_map(within).collect()
}

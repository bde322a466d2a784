//! Accounts and storage as they stood at one block, with unsaved changes laid on top.

use std::collections::{HashMap, HashSet};

use alloy::primitives::{Address, B256, Bytes, U256};
use revm::DatabaseRef;
use revm::primitives::KECCAK_EMPTY;
use revm::state::{AccountInfo, Bytecode, EvmState};
use rusqlite::{Connection, params};

use super::store::{Block, Store};
use super::{ChainError, Result};

#[derive(Default)]
pub struct Changes {
    accounts: HashMap<Address, AccountInfo>,
    slots: HashMap<(Address, U256), U256>,
}

impl Changes {
    pub(super) fn write(&self, db: &Connection, block: u64) -> Result<()> {
        let mut insert_account =
            db.prepare_cached("INSERT INTO accounts VALUES (?, ?, ?, ?, ?)")?;
        let mut insert_code = db.prepare_cached("INSERT OR IGNORE INTO code VALUES (?, ?)")?;
        for (address, account) in &self.accounts {
            let AccountInfo { balance, nonce, code_hash, code, .. } = account;
            insert_account.execute(params![
                address.as_slice(),
                block,
                word(*balance),
                nonce,
                code_hash.0
            ])?;
            if let Some(code) = code.as_ref().filter(|code| !code.is_empty()) {
                insert_code.execute(params![code_hash.0, code.original_byte_slice()])?;
            }
        }
        let mut insert_slot = db.prepare_cached("INSERT INTO slots VALUES (?, ?, ?, ?)")?;
        for ((address, slot), value) in &self.slots {
            insert_slot.execute(params![address.as_slice(), word(*slot), block, word(*value)])?;
        }
        Ok(())
    }
}

pub struct State<'a> {
    store: &'a Store,
    /// Reads see this block's result, and calls run with its number and time.
    pub block: Block,
    pub(super) changes: Changes,
    /// Accounts whose saved storage is hidden. Only a simulation does this.
    blanked: HashSet<Address>,
}

impl<'a> State<'a> {
    pub(super) fn new(store: &'a Store, block: Block) -> Self {
        Self { store, block, changes: Changes::default(), blanked: HashSet::new() }
    }

    pub fn account(&self, address: Address) -> Result<AccountInfo> {
        Ok(self.basic_ref(address)?.unwrap_or_default())
    }

    pub fn code(&self, address: Address) -> Result<Bytes> {
        Ok(self.account(address)?.code.unwrap_or_default().original_bytes())
    }

    pub fn slot(&self, address: Address, slot: U256) -> Result<U256> {
        self.storage_ref(address, slot)
    }

    pub fn set_balance(&mut self, address: Address, balance: U256) -> Result<()> {
        self.changes.accounts.insert(address, self.account(address)?.with_balance(balance));
        Ok(())
    }

    pub fn set_nonce(&mut self, address: Address, nonce: u64) -> Result<()> {
        self.changes.accounts.insert(address, self.account(address)?.with_nonce(nonce));
        Ok(())
    }

    pub fn set_code(&mut self, address: Address, code: Bytes) -> Result<()> {
        self.changes.accounts.insert(address, self.account(address)?.with_code(analyse(code)?));
        Ok(())
    }

    pub fn set_slot(&mut self, address: Address, slot: U256, value: U256) {
        self.changes.slots.insert((address, slot), value);
    }

    pub fn blank_storage(&mut self, address: Address) {
        self.blanked.insert(address);
    }

    /// Keeps what a transaction changed.
    pub(super) fn absorb(&mut self, touched: EvmState) {
        for (address, account) in touched.into_iter().filter(|(_, account)| account.is_touched()) {
            // Since Cancun only a contract created in the same transaction can be destroyed, so
            // there is no saved storage to clear.
            if account.is_selfdestructed() {
                self.changes.accounts.insert(address, AccountInfo::default());
                continue;
            }
            for (slot, value) in account.changed_storage_slots() {
                self.set_slot(address, *slot, value.present_value);
            }
            if account.info != account.original_info() {
                self.changes.accounts.insert(address, account.info);
            }
        }
    }
}

impl DatabaseRef for State<'_> {
    type Error = ChainError;

    fn basic_ref(&self, address: Address) -> Result<Option<AccountInfo>> {
        if let Some(account) = self.changes.accounts.get(&address) {
            return Ok(Some(account.clone()));
        }
        let saved = self.store.row(
            "SELECT balance, nonce, code_hash FROM accounts
             WHERE address = ? AND block <= ? ORDER BY block DESC LIMIT 1",
            params![address.as_slice(), self.block.number],
            |row| Ok((from_word(row.get(0)?), row.get(1)?, B256::new(row.get(2)?))),
        )?;
        let Some((balance, nonce, code_hash)) = saved else {
            return Ok(None);
        };
        Ok(Some(AccountInfo::new(balance, nonce, code_hash, self.code_by_hash_ref(code_hash)?)))
    }

    fn code_by_hash_ref(&self, hash: B256) -> Result<Bytecode> {
        if hash == KECCAK_EMPTY {
            return Ok(Bytecode::default());
        }
        if let Some(code) = self.store.analysed_code.lock().get(&hash) {
            return Ok(code.clone());
        }
        let saved: Option<Vec<u8>> =
            self.store.row("SELECT bytes FROM code WHERE hash = ?", [hash.0], |row| row.get(0))?;
        let code = analyse(saved.ok_or(rusqlite::Error::QueryReturnedNoRows)?.into())?;
        self.store.analysed_code.lock().insert(hash, code.clone());
        Ok(code)
    }

    fn storage_ref(&self, address: Address, slot: U256) -> Result<U256> {
        if let Some(value) = self.changes.slots.get(&(address, slot)) {
            return Ok(*value);
        }
        if self.blanked.contains(&address) {
            return Ok(U256::ZERO);
        }
        let saved = self.store.row(
            "SELECT value FROM slots
             WHERE address = ? AND slot = ? AND block <= ? ORDER BY block DESC LIMIT 1",
            params![address.as_slice(), word(slot), self.block.number],
            |row| row.get(0).map(from_word),
        )?;
        Ok(saved.unwrap_or_default())
    }

    fn block_hash_ref(&self, number: u64) -> Result<B256> {
        Ok(self.store.block(number)?.map(|block| block.hash).unwrap_or_default())
    }
}

impl Store {
    pub fn genesis_addresses(&self) -> Result<Vec<Address>> {
        self.rows("SELECT address FROM accounts WHERE block = 0", [], |row| {
            row.get(0).map(Address::new)
        })
    }

    pub fn genesis_slots(&self, address: Address) -> Result<Vec<(B256, B256)>> {
        self.rows(
            "SELECT slot, value FROM slots WHERE block = 0 AND address = ?",
            [address.as_slice()],
            |row| Ok((B256::new(row.get(0)?), B256::new(row.get(1)?))),
        )
    }
}

fn analyse(code: Bytes) -> Result<Bytecode> {
    Bytecode::new_raw_checked(code)
        .map_err(|error| ChainError::refused(format!("invalid code: {error}")))
}

fn word(value: U256) -> [u8; 32] {
    value.to_be_bytes()
}

fn from_word(bytes: [u8; 32]) -> U256 {
    U256::from_be_bytes(bytes)
}

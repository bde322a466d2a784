//! Runs one call or transaction on a state.

use alloy::consensus::{Transaction as _, Typed2718};
use alloy::eips::eip7702::SignedAuthorization;
use alloy::primitives::{Address, Bytes, TxKind, U256};
use revm::context::result::{EVMError, ExecutionResult, InvalidTransaction, ResultAndState};
use revm::context::{BlockEnv, CfgEnv, TxEnv};
use revm::context_interface::either::Either;
use revm::primitives::hardfork::SpecId;
use revm::{Context, ExecuteEvm, MainBuilder, MainContext};

use super::state::State;
use super::store::Transaction;
use super::{BASE_FEE_WEI, BLOCK_GAS_LIMIT, ChainError, Result};
use crate::contracts::CHAIN_ID;

/// A call that pays for no gas, and needs neither a signature nor a nonce.
#[derive(Clone)]
pub struct Call {
    pub from: Address,
    pub to: TxKind,
    pub value: U256,
    pub data: Bytes,
    pub gas: u64,
    pub authorizations: Vec<SignedAuthorization>,
}

impl Call {
    pub fn new(from: Address, to: Address, data: impl Into<Bytes>) -> Self {
        Self {
            from,
            to: to.into(),
            value: U256::ZERO,
            data: data.into(),
            gas: BLOCK_GAS_LIMIT,
            authorizations: Vec::new(),
        }
    }
}

impl State<'_> {
    /// Runs `call` and discards its effects.
    pub fn simulate(&self, call: &Call) -> Result<ExecutionResult> {
        Ok(self.call(call)?.result)
    }

    pub(super) fn call(&self, call: &Call) -> Result<ResultAndState> {
        let mut rules = rules();
        rules.disable_base_fee = true;
        rules.disable_eip3607 = true;
        let mut transaction = TxEnv {
            tx_type: 0,
            caller: call.from,
            kind: call.to,
            value: call.value,
            data: call.data.clone(),
            gas_limit: call.gas,
            chain_id: Some(CHAIN_ID),
            gas_priority_fee: Some(0),
            authorization_list: call.authorizations.iter().cloned().map(Either::Left).collect(),
            ..TxEnv::default()
        };
        transaction.derive_tx_type().map_err(ChainError::refused)?;
        self.run(rules, transaction)
    }

    pub(super) fn transact(&self, transaction: &Transaction) -> Result<ResultAndState> {
        let authorizations = transaction.authorization_list().unwrap_or_default();
        let transaction = TxEnv {
            tx_type: transaction.ty(),
            caller: transaction.signer(),
            kind: transaction.kind(),
            value: transaction.value(),
            data: transaction.input().clone(),
            nonce: transaction.nonce(),
            gas_limit: transaction.gas_limit(),
            gas_price: transaction.max_fee_per_gas(),
            gas_priority_fee: transaction.max_priority_fee_per_gas(),
            chain_id: transaction.chain_id(),
            access_list: transaction.access_list().cloned().unwrap_or_default(),
            authorization_list: authorizations.iter().cloned().map(Either::Left).collect(),
            ..TxEnv::default()
        };
        self.run(rules(), transaction)
    }

    fn run(&self, rules: CfgEnv, transaction: TxEnv) -> Result<ResultAndState> {
        let block = BlockEnv {
            number: U256::from(self.block.number),
            timestamp: U256::from(self.block.timestamp),
            gas_limit: BLOCK_GAS_LIMIT,
            basefee: BASE_FEE_WEI,
            prevrandao: Some(self.block.parent_hash),
            ..BlockEnv::default()
        };
        let mut evm =
            Context::mainnet().with_ref_db(self).with_cfg(rules).with_block(block).build_mainnet();
        evm.transact(transaction).map_err(|error| match error {
            EVMError::Database(error) => error,
            // Clients recognise these two by geth's words.
            EVMError::Transaction(InvalidTransaction::LackOfFundForMaxFee { .. }) => {
                ChainError::refused("insufficient funds for gas * price + value")
            }
            EVMError::Transaction(InvalidTransaction::GasPriceLessThanBasefee) => {
                ChainError::refused("max fee per gas less than block base fee")
            }
            other => ChainError::refused(other),
        })
    }
}

fn rules() -> CfgEnv {
    let mut rules = CfgEnv::new_with_spec(SpecId::PRAGUE).with_chain_id(CHAIN_ID);
    // The mempool puts transactions in nonce order.
    rules.disable_nonce_check = true;
    rules
}

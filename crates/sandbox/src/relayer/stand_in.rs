//! Account code for estimating a chain of delegations before it is signed.

use alloy::primitives::Bytes;
use revm::bytecode::opcode::*;

use crate::contracts::DELEGATOR;

/// Both the selector of ERC-1271's `isValidSignature` and the answer that means yes.
const VALID: [u8; 4] = [0x16, 0x26, 0xba, 0x7e];
/// Offsets of the two `JUMPDEST`s below.
const PASS_RESULT: u8 = 55;
const ACCEPT: u8 = 59;

/// Accepts every signature, and leaves all else to the real delegator.
#[rustfmt::skip]
pub fn code() -> Bytes {
    let parts: [&[u8]; 13] = [
        &[PUSH0, CALLDATALOAD, PUSH1, 224, SHR, PUSH4], &VALID, &[EQ, PUSH1, ACCEPT, JUMPI],
        &[CALLDATASIZE, PUSH0, PUSH0, CALLDATACOPY],
        &[PUSH0, PUSH0, CALLDATASIZE, PUSH0, PUSH20], DELEGATOR.as_slice(), &[GAS, DELEGATECALL],
        &[RETURNDATASIZE, PUSH0, PUSH0, RETURNDATACOPY, PUSH1, PASS_RESULT, JUMPI],
        &[RETURNDATASIZE, PUSH0, REVERT],
        &[JUMPDEST, RETURNDATASIZE, PUSH0, RETURN],
        &[JUMPDEST, PUSH4], &VALID, &[PUSH1, 224, SHL, PUSH0, MSTORE, PUSH1, 32, PUSH0, RETURN],
    ];
    parts.concat().into()
}

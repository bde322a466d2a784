//! Encodes the rules on standard input as a delegation with a redelegation, so that
//! `tests/delegation.test.mjs` can compare the bytes with MetaMask's.

use std::error::Error;
use std::io;

use alloy::primitives::Selector;
use purser_chain::{Address, Bytes, Delegation, Execution, Rule, permission_context};
use purser_core::Usdc;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Case {
    delegator: Address,
    delegate: Address,
    redelegate: Address,
    rules: Vec<RuleInput>,
}

#[derive(Deserialize)]
enum RuleInput {
    Nonce(u64),
    NoValue,
    Before(u64),
    PerPeriod(Address, Usdc, u64, u64),
    InTotal(Address, Usdc),
    Calls(u64),
    Exactly(Address, Bytes),
    Targets(Vec<Address>),
    Methods(Vec<Selector>),
    Calldata(u64, Bytes),
    Redeemers(Vec<Address>),
    MaxLoss(Address, Address, Usdc),
    OnlyClearsApprovals,
    AnyOf(Vec<Vec<RuleInput>>),
}

fn rules(inputs: Vec<RuleInput>) -> Vec<Rule> {
    let rule = |input| match input {
        RuleInput::Nonce(nonce) => Rule::Nonce(nonce),
        RuleInput::NoValue => Rule::NoValue,
        RuleInput::Before(deadline) => Rule::Before(deadline),
        RuleInput::PerPeriod(token, amount, seconds, start) => {
            Rule::PerPeriod { token, amount, seconds, start }
        }
        RuleInput::InTotal(token, amount) => Rule::InTotal { token, amount },
        RuleInput::Calls(limit) => Rule::Calls(limit),
        RuleInput::Exactly(target, data) => Rule::Exactly(Execution { target, data }),
        RuleInput::Targets(targets) => Rule::Targets(targets),
        RuleInput::Methods(selectors) => Rule::Methods(selectors),
        RuleInput::Calldata(offset, bytes) => Rule::Calldata { offset, bytes },
        RuleInput::Redeemers(redeemers) => Rule::Redeemers(redeemers),
        RuleInput::MaxLoss(token, account, amount) => Rule::MaxLoss { token, account, amount },
        RuleInput::OnlyClearsApprovals => Rule::OnlyClearsApprovals,
        RuleInput::AnyOf(groups) => Rule::AnyOf(groups.into_iter().map(rules).collect()),
    };
    inputs.into_iter().map(rule).collect()
}

fn encode(case: Case) -> Value {
    let root = Delegation::root(case.delegator, case.delegate, &rules(case.rules));
    let chain = [root.child(case.redelegate, &[]), root];
    json!({
        "chain": chain,
        "hashes": chain.each_ref().map(Delegation::hash),
        "context": permission_context(&chain),
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let cases: Vec<Case> = serde_json::from_reader(io::stdin().lock())?;
    println!("{}", Value::from_iter(cases.into_iter().map(encode)));
    Ok(())
}

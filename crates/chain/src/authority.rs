//! The rules of each kind of delegation that Purser signs.

use alloy::primitives::{Address, Selector, U256};
use alloy::sol_types::{SolCall, SolValue};
use purser_core::{DAY_SECS, Terms, UnixTime, Usdc};

use crate::contracts::{self, MANAGER, enforcer};
use crate::{Execution, Rule};

/// What the guardian may pay in relayer fees each day.
pub const GUARDIAN_DAILY_FEES: Usdc = Usdc::whole(1);

/// What the owner's delegations on one network have in common.
#[derive(Clone, Copy, Debug)]
pub struct Issuer {
    pub account: Address,
    pub usdc: Address,
    pub fee_collector: Address,
    /// The nonce that "revoke all" moves on.
    pub nonce: u64,
    /// The guardian's own nonce, which only a reset moves on.
    pub guardian_nonce: u64,
}

/// What a card has used up already, when an edit signs it anew.
#[derive(Clone, Copy, Debug, Default)]
pub struct Used {
    pub spent: Usdc,
    pub uses: u64,
}

/// One small delegation for each power costs far less gas than one that holds them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuardianPower {
    Disable,
    BumpNonce,
    ClearApproval,
    Sweep,
    PayFees,
}

impl GuardianPower {
    pub const ALL: [Self; 5] =
        [Self::Disable, Self::BumpNonce, Self::ClearApproval, Self::Sweep, Self::PayFees];
}

impl Issuer {
    /// A root card. Its caps are its budget plus its float ceiling, so that `pay` never needs the float.
    pub fn card(&self, terms: &Terms, anchor: UnixTime, used: Used) -> Vec<Rule> {
        let ceiling = terms.float_ceiling();
        let mut rules = vec![Rule::Nonce(self.nonce), Rule::NoValue];
        rules.extend(terms.expiry.map(Rule::Before));
        rules.extend(
            terms
                .period()
                .map(|period| self.per_period(period.amount + ceiling, period.seconds, anchor)),
        );
        rules.extend(terms.lifetime().map(|cap| self.in_total(cap - used.spent + ceiling)));
        if terms.is_chain_only() && (terms.merchants.is_some() || terms.max_uses.is_some()) {
            let uses = terms.max_uses.map(|max| Rule::Calls(max.saturating_sub(used.uses)));
            let payees = match &terms.merchants {
                Some(merchants) => {
                    merchants.iter().map(|payee| Some(Rule::argument(0, payee.0))).collect()
                }
                None => vec![None],
            };
            // The fee has a group of its own, so it takes none of the card's uses.
            let mut groups = vec![vec![Rule::argument(0, self.fee_collector)]];
            groups.extend(
                payees.into_iter().map(|payee| payee.into_iter().chain(uses.clone()).collect()),
            );
            rules.push(Rule::AnyOf(groups));
        }
        rules
    }

    pub fn allowance(&self, daily_cap: Usdc, anchor: UnixTime) -> Vec<Rule> {
        vec![Rule::Nonce(self.nonce), Rule::NoValue, self.per_period(daily_cap, DAY_SECS, anchor)]
    }

    /// Funds one approval above the allowance.
    pub fn one_payment(&self, cap: Usdc, deadline: UnixTime) -> Vec<Rule> {
        vec![Rule::Nonce(self.nonce), Rule::NoValue, Rule::Before(deadline), self.in_total(cap)]
    }

    pub fn guardian(&self, power: GuardianPower, anchor: UnixTime) -> Vec<Rule> {
        let only = |target: Address, selector: [u8; 4]| {
            vec![Rule::Targets(vec![target]), Rule::Methods(vec![Selector::from(selector)])]
        };
        let scope = match power {
            GuardianPower::Disable => only(MANAGER, contracts::disableDelegationCall::SELECTOR),
            GuardianPower::BumpNonce => vec![Rule::Exactly(bump_nonce())],
            GuardianPower::ClearApproval => vec![Rule::OnlyClearsApprovals],
            GuardianPower::Sweep => {
                let mut rules = only(self.usdc, contracts::transferWithAuthorizationCall::SELECTOR);
                rules.push(Rule::argument(1, self.account));
                rules
            }
            GuardianPower::PayFees => {
                vec![
                    self.per_period(GUARDIAN_DAILY_FEES, DAY_SECS, anchor),
                    Rule::argument(0, self.fee_collector),
                ]
            }
        };
        [vec![guardian_nonce(self.guardian_nonce), Rule::NoValue], scope].concat()
    }

    fn per_period(&self, amount: Usdc, seconds: u64, start: UnixTime) -> Rule {
        Rule::PerPeriod { token: self.usdc, amount, seconds, start }
    }

    fn in_total(&self, amount: Usdc) -> Rule {
        Rule::InTotal { token: self.usdc, amount }
    }
}

/// Inside a wrapper a nonce is the wrapper's, so the guardian outlives "revoke all".
pub fn guardian_nonce(nonce: u64) -> Rule {
    Rule::AnyOf(vec![vec![Rule::Nonce(nonce)]])
}

/// The nonce, of either kind, that every root delegation opens with.
pub fn nonce_of(rules: &[Rule]) -> Option<u64> {
    match rules.first()? {
        Rule::Nonce(nonce) => Some(*nonce),
        Rule::AnyOf(groups) => nonce_of(groups.first()?),
        _ => None,
    }
}

/// The manager has no replay protection, so every leaf is exact, single-use and short-lived.
pub fn leaf(execution: &Execution, deadline: UnixTime) -> Vec<Rule> {
    vec![Rule::Exactly(execution.clone()), Rule::Calls(1), Rule::Before(deadline)]
}

/// A leaf for a seller to redeem, in MetaMask's form, with the amount pinned beside the payee.
pub fn seller_leaf(
    usdc: Address,
    to: Address,
    amount: Usdc,
    redeemers: &[Address],
    deadline: UnixTime,
) -> Vec<Rule> {
    let mut rules = vec![
        Rule::InTotal { token: usdc, amount },
        Rule::Calldata { offset: 4, bytes: (to, U256::from(amount.atoms())).abi_encode().into() },
        Rule::Calls(1),
        Rule::Before(deadline),
    ];
    if !redeemers.is_empty() {
        rules.push(Rule::Redeemers(redeemers.to_vec()));
    }
    rules
}

/// Ends every card, the allowance and every approval.
pub fn bump_nonce() -> Execution {
    Execution::call(enforcer::NONCE, &contracts::incrementNonceCall { caller: MANAGER })
}

pub fn bump_guardian_nonce() -> Execution {
    Execution::call(
        enforcer::NONCE,
        &contracts::incrementNonceCall { caller: enforcer::OR_WRAPPER },
    )
}

/// The manager does not check the signature here, so it is not published.
pub fn disable(delegation: &crate::Delegation) -> Execution {
    Execution::call(
        MANAGER,
        &contracts::disableDelegationCall { delegation: delegation.clone().unsigned() },
    )
}

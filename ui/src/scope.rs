//! Where a card reaches, as the form holds it: its contracts and its networks.

use leptos::prelude::*;
use purser_core::terms::ContractTerms;
use purser_core::{Refusal, Terms};

use crate::input::{list, optional, typed};
use crate::store::Wallet;
use crate::widgets::{Choice, TextField};

#[derive(Clone, Copy, PartialEq)]
enum Calls {
    None,
    Swap,
    Listed,
}

#[derive(Clone, Copy)]
pub struct ScopeDraft {
    calls: RwSignal<Calls>,
    targets: RwSignal<String>,
    selectors: RwSignal<String>,
    tokens: RwSignal<String>,
    per_trade_max: RwSignal<String>,
    /// `None` is the wallet's main network.
    networks: RwSignal<Option<Vec<String>>>,
}

impl ScopeDraft {
    pub fn new(terms: &Terms) -> Self {
        let calls = match &terms.contract {
            None => Calls::None,
            Some(contract) if contract.swap => Calls::Swap,
            Some(_) => Calls::Listed,
        };
        let contract = terms.contract.clone().unwrap_or_default();
        Self {
            calls: RwSignal::new(calls),
            targets: typed(contract.targets),
            selectors: typed(contract.selectors),
            tokens: typed(contract.tokens),
            per_trade_max: typed(contract.per_trade_max),
            networks: RwSignal::new(terms.networks.clone()),
        }
    }

    pub fn read_into(self, terms: &mut Terms) -> Result<(), Refusal> {
        terms.networks = self.networks.get_untracked();
        let per_trade_max = || optional("contract.perTradeMax", self.per_trade_max);
        terms.contract = match self.calls.get_untracked() {
            Calls::None => None,
            Calls::Swap => Some(ContractTerms {
                swap: true,
                per_trade_max: per_trade_max()?,
                ..ContractTerms::default()
            }),
            Calls::Listed => {
                // A signature holds commas, so only a new line ends one.
                let typed = self.selectors.get_untracked();
                let selectors = typed.lines().map(str::trim).filter(|line| !line.is_empty());
                Some(ContractTerms {
                    targets: list("contract.targets", &self.targets.get_untracked())?,
                    selectors: selectors.map(str::to_owned).collect(),
                    tokens: list("contract.tokens", &self.tokens.get_untracked())?,
                    per_trade_max: per_trade_max()?,
                    swap: false,
                })
            }
        };
        Ok(())
    }
}

#[component]
pub fn ScopeFields(scope: ScopeDraft) -> impl IntoView {
    let options = [
        (Calls::None, "None"),
        (Calls::Swap, "Swaps of USDC on Uniswap"),
        (Calls::Listed, "The contracts I list"),
    ]
    .map(|(calls, words)| (calls, words.to_owned()))
    .to_vec();
    let calls = Memo::new(move |_| scope.calls.get());
    view! {
        <section class="panel form-grid">
            <Choice id="contract" label="Contract calls" value=scope.calls options hint="Apart from the budget, and never asked about." />
            <Show when=move || calls.get() != Calls::None>
                <TextField id="contract.perTradeMax" label="Most for one trade" unit="USDC" value=scope.per_trade_max hint="With the number of uses, it bounds what can be lost." />
            </Show>
            <Show when=move || calls.get() == Calls::Listed>
                <TextField id="contract.targets" label="Contracts" multiline=true value=scope.targets hint="Addresses, one a line." />
                <TextField id="contract.selectors" label="Methods" multiline=true value=scope.selectors placeholder="stake(uint256)" hint="One a line. Each is allowed on each contract." />
                <div class="wide">
                    <TextField id="contract.tokens" label="Tokens it may approve" multiline=true value=scope.tokens hint="Addresses, one a line. It approves them only to those contracts." />
                </div>
            </Show>
            <NetworkToggles chosen=scope.networks />
        </section>
    }
    .into_any()
}

#[component]
fn NetworkToggles(chosen: RwSignal<Option<Vec<String>>>) -> impl IntoView {
    let wallet = Wallet::get();
    let main = wallet.part(|status| status.network.clone());
    let in_use =
        wallet.part(|status| status.networks.iter().map(|it| it.name.clone()).collect::<Vec<_>>());
    let current = move || chosen.get().unwrap_or_else(|| vec![main.get()]);
    let toggle = move |name: String| {
        let name = StoredValue::new(name);
        let is_on = move || current().contains(&name.read_value());
        let flip = move |_| {
            let mut names = current();
            names.retain(|kept| *kept != *name.read_value());
            names.extend((!is_on()).then(|| name.get_value()));
            chosen.set(Some(names));
        };
        // A card needs a network.
        let is_last = move || is_on() && current().len() == 1;
        view! {
            <label class="toggle">
                <input type="checkbox" prop:checked=is_on disabled=is_last on:change=flip />
                <span>{name.get_value()}</span>
            </label>
        }
    };
    let has_choice = move || in_use.read().len() > 1;
    view! {
        <Show when=has_choice>
            <fieldset class="wide card-networks">
                <legend>"Networks"</legend>
                {move || in_use.get().into_iter().map(toggle).collect_view()}
                <p class="hint">"They share one budget."</p>
            </fieldset>
        </Show>
    }
}

//! Delegations, authorizations and relayer bundles, built apart from the sandbox's own types.

use alloy::eips::eip7702::{Authorization, SignedAuthorization};
use alloy::primitives::{Address, B256, Bytes, U256, address};
use alloy::signers::SignerSync;
use alloy::signers::local::PrivateKeySigner;
use alloy::sol;
use alloy::sol_types::{SolStruct, SolValue, eip712_domain};
use serde_json::{Value, json};

use crate::world::{PAYEE, USDC, transfer};

pub const MANAGER: Address = address!("0xdb9B1e94B5b69Df7e401DDbedE43491141047dB3");
pub const DELEGATOR: Address = address!("0x63c0c19a282a1B52b07dD5a65b58948A07DAE32B");
pub const RELAYER: Address = address!("0x26a529124f0bbf9af9d8f9f84a43efe47cf1199a");
pub const FEE_COLLECTOR: Address = address!("0xE936e8FAf4A5655469182A49a505055B71C17604");
pub const FEE: u64 = 10_000;

sol! {
    /// As it is signed.
    #[derive(serde::Serialize)]
    struct Caveat { address enforcer; bytes terms; }
    struct Delegation { address delegate; address delegator; bytes32 authority; Caveat[] caveats; uint256 salt; }
}

#[derive(Clone)]
pub struct Link {
    terms: Delegation,
    pub signature: Bytes,
}

impl Link {
    pub fn sign(
        key: &PrivateKeySigner,
        delegate: Address,
        parent: Option<&Link>,
        caveats: Vec<Caveat>,
    ) -> Self {
        let terms = Delegation {
            delegate,
            delegator: key.address(),
            authority: parent
                .map_or(B256::repeat_byte(0xff), |parent| parent.terms.eip712_hash_struct()),
            caveats,
            salt: B256::random().into(),
        };
        let domain = eip712_domain! { name: "DelegationManager", version: "1", chain_id: 31337, verifying_contract: MANAGER, };
        let signature = key.sign_hash_sync(&terms.eip712_signing_hash(&domain)).unwrap();
        Self { terms, signature: signature.as_bytes().into() }
    }

    fn json(&self) -> Value {
        let Delegation { delegate, delegator, authority, caveats, salt } = &self.terms;
        let caveats: Vec<Value> = caveats
            .iter()
            .map(|it| json!({ "enforcer": it.enforcer, "terms": it.terms, "args": "0x" }))
            .collect();
        json!({
            "delegate": delegate, "delegator": delegator, "authority": authority,
            "caveats": caveats, "salt": B256::from(*salt), "signature": self.signature,
        })
    }
}

pub fn amount_cap(atoms: u64) -> Caveat {
    let terms = (USDC, U256::from(atoms)).abi_encode_packed().into();
    Caveat { enforcer: address!("0xf100b0819427117EcF76Ed94B358B1A5b5C6D2Fc"), terms }
}

fn single_use(call: &Bytes) -> Vec<Caveat> {
    let execution = (USDC, U256::ZERO, call).abi_encode_packed().into();
    vec![
        Caveat {
            enforcer: address!("0x146713078D39eCC1F5338309c28405ccf85Abfbb"),
            terms: execution,
        },
        Caveat {
            enforcer: address!("0x04658B29F6b82ed55274221a06Fc97D318E25416"),
            terms: U256::ONE.abi_encode().into(),
        },
    ]
}

pub fn upgrade(key: &PrivateKeySigner, nonce: u64) -> SignedAuthorization {
    let authorization = Authorization { chain_id: U256::from(31337), address: DELEGATOR, nonce };
    let signature = key.sign_hash_sync(&authorization.signature_hash()).unwrap();
    authorization.into_signed(signature)
}

/// A root delegation with a lifetime cap, and the key that it names.
pub struct Card {
    pub owner: PrivateKeySigner,
    pub key: PrivateKeySigner,
    pub root: Link,
}

impl Card {
    pub fn issue(owner: PrivateKeySigner, cap_atoms: u64) -> Self {
        let key = PrivateKeySigner::random();
        let root = Link::sign(&owner, key.address(), None, vec![amount_cap(cap_atoms)]);
        Self { owner, key, root }
    }

    /// One entry, with a single-use leaf, for each transfer.
    pub fn bundle(&self, transfers: &[(Address, u64)]) -> Value {
        let entries = transfers.iter().map(|&(to, atoms)| {
            let data = transfer(to, atoms);
            let leaf = Link::sign(&self.key, RELAYER, Some(&self.root), single_use(&data));
            json!({
                "permissionContext": [leaf.json(), self.root.json()],
                "executions": [{ "target": USDC, "value": "0", "data": data }],
            })
        });
        json!({ "chainId": "31337", "transactions": entries.collect::<Vec<_>>() })
    }

    pub fn payment(&self, atoms: u64) -> Value {
        self.bundle(&[(PAYEE, atoms), (FEE_COLLECTOR, FEE)])
    }

    /// A payment that also upgrades the owner's account.
    pub fn first_payment(&self, atoms: u64) -> Value {
        let mut bundle = self.payment(atoms);
        bundle["authorizationList"] = json!([upgrade(&self.owner, 0)]);
        bundle
    }
}

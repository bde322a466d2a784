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
    struct TransferWithAuthorization { address from; address to; uint256 value; uint256 validAfter; uint256 validBefore; bytes32 nonce; }
}

type AbiLink = (Address, Address, B256, Vec<(Address, Bytes, Bytes)>, U256, Bytes);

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

    fn abi(&self) -> AbiLink {
        let Delegation { delegate, delegator, authority, caveats, salt } = self.terms.clone();
        let caveats: Vec<_> =
            caveats.into_iter().map(|it| (it.enforcer, it.terms, Bytes::new())).collect();
        (delegate, delegator, authority, caveats, salt, self.signature.clone())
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

/// An x402 `eip3009` payload.
pub fn authorized_payload(
    key: &PrivateKeySigner,
    to: Address,
    atoms: u64,
    life_secs: u64,
) -> Value {
    let valid_before = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + life_secs;
    let transfer = TransferWithAuthorization {
        from: key.address(),
        to,
        value: U256::from(atoms),
        validAfter: U256::ZERO,
        validBefore: U256::from(valid_before),
        nonce: B256::random(),
    };
    let domain = eip712_domain! { name: "USD Coin", version: "2", chain_id: 31337, verifying_contract: USDC, };
    let signature = key.sign_hash_sync(&transfer.eip712_signing_hash(&domain)).unwrap();
    json!({
        "signature": Bytes::from(signature.as_bytes()),
        "authorization": {
            "from": key.address(), "to": to, "value": atoms.to_string(),
            "validAfter": "0", "validBefore": valid_before.to_string(), "nonce": transfer.nonce,
        },
    })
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

    /// An x402 `erc7710` payload in MetaMask's form.
    pub fn delegated_payload(&self, to: Address, atoms: u64, redeemer: Address) -> Value {
        let any_delegate = address!("0x0000000000000000000000000000000000000a11");
        let caveats = vec![
            amount_cap(atoms),
            Caveat {
                enforcer: address!("0xc2b0d624c1c4319760C96503BA27C347F3260f55"),
                terms: (U256::from(4), to).abi_encode().into(),
            },
            Caveat {
                enforcer: address!("0xE144b0b2618071B4E56f746313528a669c7E65c5"),
                terms: redeemer.to_vec().into(),
            },
        ];
        let leaf = Link::sign(&self.key, any_delegate, Some(&self.root), caveats);
        let context = Bytes::from(vec![leaf.abi(), self.root.abi()].abi_encode());
        json!({ "delegationManager": MANAGER, "permissionContext": context, "delegator": self.owner.address() })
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

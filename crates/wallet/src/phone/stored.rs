//! What the wallet keeps of the phone.

use purser_chain::{Address, B256, Bytes, OutsideTransfer};
use purser_core::UnixTime;
use purser_core::phone::PhoneRules;
use purser_walletconnect::{ClientKey, Endpoint, Session};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::engine::Engine;
use crate::store::Tx;
use crate::store::settings::Setting;
use crate::{Error, Result};

impl Setting for Endpoint {
    const NAME: &str = "phone_relay";
}

impl Setting for PhoneRules {
    const NAME: &str = "phone_rules";
}

/// The only address whose signatures count. The manifest holds it too, under the passphrase.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pin(pub Option<Address>);

impl Setting for Pin {
    const NAME: &str = "phone_pin";
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Slot {
    #[default]
    Empty,
    /// A [`Paired`], sealed with the storage key.
    Sealed { session: Bytes, is_confirmed: bool },
    /// Why, in words for the owner.
    Ended(String),
}

impl Setting for Slot {
    const NAME: &str = "phone_session";
}

#[derive(Serialize, Deserialize)]
pub(super) struct Paired {
    pub client_key: ClientKey,
    pub session: Session,
    /// Set until the owner has confirmed the address. Nothing is asked of the phone before that.
    pub candidate: Option<Candidate>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub pairing_id: String,
    pub address: Address,
    pub lapses_at: UnixTime,
}

impl Paired {
    /// A session that cannot be unsealed counts as none, so that the owner can pair again.
    pub fn find(db: &Connection, engine: &Engine) -> Result<Option<Self>> {
        let Slot::Sealed { session: sealed, .. } = Slot::load(db)? else { return Ok(None) };
        Ok(engine.vault.unseal(&sealed).ok().and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub fn confirmed(db: &Connection, engine: &Engine) -> Result<Option<Self>> {
        Ok(Self::find(db, engine)?.filter(|paired| paired.candidate.is_none()))
    }

    pub fn save(&self, tx: &Tx<'_>, engine: &Engine) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(|_| Error::Damaged("phone session"))?;
        let session = engine.vault.seal(&Zeroizing::new(json)).into();
        Slot::Sealed { session, is_confirmed: self.candidate.is_none() }.save(tx)
    }
}

/// What the phone has been asked about one payment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Asked {
    Approval {
        nonce: B256,
        stage: Stage,
    },
    Authorization {
        from: Address,
        nonce: B256,
    },
    /// `tx` is the phone's word, which proves nothing.
    Transfer {
        transfer: OutsideTransfer,
        tx: Option<B256>,
    },
}

impl Asked {
    /// Set where the money is the phone's.
    pub fn payer(&self) -> Option<Address> {
        match self {
            Self::Approval { .. } => None,
            Self::Authorization { from, .. } => Some(*from),
            Self::Transfer { transfer, .. } => Some(transfer.from),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Asked,
    /// It gave no usable answer, for this reason.
    Failed(String),
    /// It signed, and the request still waits, for this reason.
    Signed(String),
}

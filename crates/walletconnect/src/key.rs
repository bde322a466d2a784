//! Shared keys, their topics, and the envelope that they seal.

use std::fmt;

use alloy_primitives::{B256, FixedBytes, hex};
use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey, X25519};
use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// A settlement that lists a few hundred chains is about a tenth of this.
pub(crate) const MAX_ENVELOPE_CHARS: usize = 512 * 1024;
/// The other types are for one-click authentication, and for links that are not encrypted.
const SEALED_TYPE: u8 = 0;

/// Names a mailbox on the relay. It is the hash of the key that seals what is in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Topic(String);

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> B256 {
    B256::from_slice(digest(&SHA256, bytes).as_ref())
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct SharedKey(pub Zeroizing<[u8; 32]>);

impl SharedKey {
    pub fn random() -> Self {
        Self(Zeroizing::new(B256::random().0))
    }

    pub fn topic(&self) -> Topic {
        Topic(hex::encode(sha256(&*self.0)))
    }

    pub fn seal(&self, plaintext: &[u8]) -> String {
        self.seal_with(FixedBytes::random().0, plaintext)
    }

    pub fn seal_with(&self, nonce: [u8; NONCE_LEN], plaintext: &[u8]) -> String {
        let mut sealed = plaintext.to_vec();
        self.cipher()
            .seal_in_place_append_tag(Nonce::from(&nonce), Aad::empty(), &mut sealed)
            .expect("the message is far below the cipher's limit");
        BASE64_STANDARD.encode([&[SEALED_TYPE][..], &nonce, &sealed].concat())
    }

    /// `None` for whatever was not sealed with this key.
    pub fn open(&self, envelope: &str) -> Option<Vec<u8>> {
        if envelope.len() > MAX_ENVELOPE_CHARS {
            return None;
        }
        let mut bytes = BASE64_STANDARD.decode(envelope).ok()?;
        let ([SEALED_TYPE, nonce @ ..], sealed) =
            bytes.split_first_chunk_mut::<{ 1 + NONCE_LEN }>()?
        else {
            return None;
        };
        let opened = self.cipher().open_in_place(Nonce::from(&*nonce), Aad::empty(), sealed);
        opened.ok().map(|plaintext| plaintext.to_vec())
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &*self.0).expect("it has 32 bytes"))
    }
}

/// One side of the exchange that yields a session's key.
pub(crate) struct ExchangeKey(PrivateKey);

impl ExchangeKey {
    pub fn new(secret: &[u8; 32]) -> Self {
        Self(PrivateKey::from_private_key(&X25519, secret).expect("any 32 bytes are a key"))
    }

    pub fn public_hex(&self) -> String {
        hex::encode(self.0.compute_public_key().expect("every X25519 key has a public half"))
    }

    /// `None` if the peer's key is malformed, or would make the shared secret zero.
    pub fn agree(&self, peer_hex: &str) -> Option<SharedKey> {
        let peer = UnparsedPublicKey::new(&X25519, hex::decode(peer_hex).ok()?);
        let derive = |secret: &[u8]| {
            let mut key = Zeroizing::new([0; 32]);
            let extracted = Salt::new(HKDF_SHA256, &[]).extract(secret);
            extracted.expand(&[], HKDF_SHA256).and_then(|okm| okm.fill(&mut *key)).map_err(drop)?;
            Ok(SharedKey(key))
        };
        agreement::agree(&self.0, peer, (), derive).ok()
    }
}

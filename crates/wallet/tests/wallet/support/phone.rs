//! A WalletConnect relay on loopback, with a phone behind it that does what a test tells it to.

use std::collections::BTreeSet;
use std::sync::Arc;

use alloy::primitives::{Address, B256, FixedBytes, U256, hex, keccak256};
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{WEEK, World, until};

/// X25519's base point. Agreeing with it yields the other side's public key, which spares a curve.
const PUBLIC_KEY: [u8; 32] = {
    let mut point = [0; 32];
    point[0] = 9;
    point
};

#[derive(Default)]
pub struct Mail {
    pub is_down: bool,
    /// The relay takes the next message, and hangs up before it confirms that.
    pub loses_confirmation: bool,
    to_phone: Vec<String>,
    /// Each with its topic, until it is acknowledged.
    to_wallet: Vec<Option<(String, String)>>,
}

pub struct Phone {
    pub mail: Arc<watch::Sender<Mail>>,
    key: [u8; 32],
    _relay: AbortOnDropHandle<()>,
}

impl Phone {
    /// Returns once `address` is pinned, and the wallet is connected.
    pub async fn pair(world: &World, address: Address) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ws://{}", listener.local_addr().unwrap());
        let mail = Arc::<watch::Sender<Mail>>::default();
        let shared = Arc::clone(&mail);
        let relay = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream, Arc::clone(&shared)));
            }
        });
        let settings = json!({ "relay_url": url, "project_id": "simulation" });
        world.run(json!({ "phone": { "set_relay": settings } })).await;
        let code = world.run(json!({ "phone": "pair" })).await;
        let digits = &code["uri"].as_str().unwrap().split_once("symKey=").unwrap().1[..64];
        let key = hex::decode_to_array(digits).unwrap();
        let mut phone = Self { mail, key, _relay: AbortOnDropHandle::new(relay) };

        let proposal = phone.read().remove(0);
        let answer = json!({ "responderPublicKey": hex::encode(PUBLIC_KEY) });
        phone.send(&json!({ "id": proposal["id"], "result": answer }));
        let secret = hex::decode(proposal["params"]["proposer"]["publicKey"].as_str().unwrap());
        hkdf::Hkdf::<Sha256>::new(None, &secret.unwrap()).expand(&[], &mut phone.key).unwrap();
        let mut grant = proposal["params"]["optionalNamespaces"]["eip155"].clone();
        grant["accounts"] = json!([format!("{}:{address}", grant["chains"][0].as_str().unwrap())]);
        let expiry = purser_walletconnect::now() + WEEK;
        let settlement = json!({ "namespaces": { "eip155": grant }, "expiry": expiry });
        phone.send(&json!({ "id": 1, "method": "wc_sessionSettle", "params": settlement }));

        let health = async || world.run(json!({ "phone": "status" })).await["health"].take();
        until("the settlement", async || health().await == "unconfirmed").await;
        let pin = json!({ "phone": { "pin": { "pairing_id": code["pairing_id"] } } });
        world.sign(pin).await.unwrap();
        until("the connection", async || health().await == "ready").await;
        phone
    }

    /// The requests that have come since the last look.
    pub fn read(&self) -> Vec<Value> {
        let mut envelopes = Vec::new();
        self.mail.send_modify(|mail| envelopes = std::mem::take(&mut mail.to_phone));
        let open = |envelope: String| -> Value {
            let bytes = BASE64_STANDARD.decode(envelope).unwrap();
            let nonce = Nonce::try_from(&bytes[1..13]).unwrap();
            serde_json::from_slice(&self.cipher().decrypt(&nonce, &bytes[13..]).unwrap()).unwrap()
        };
        envelopes.into_iter().map(open).filter(|message| message["method"].is_string()).collect()
    }

    pub fn send(&self, message: &Value) {
        let nonce = FixedBytes::<12>::random().0;
        let sealed = self.cipher().encrypt(&Nonce::from(nonce), message.to_string().as_bytes());
        let envelope = BASE64_STANDARD.encode([&[0][..], &nonce, &sealed.unwrap()].concat());
        let topic = hex::encode(Sha256::digest(self.key));
        self.mail.send_modify(|mail| mail.to_wallet.push(Some((topic, envelope))));
    }

    /// Whether the wallet has acknowledged all that the phone has sent.
    pub fn is_heard(&self) -> bool {
        self.mail.borrow().to_wallet.iter().all(Option::is_none)
    }

    fn cipher(&self) -> ChaCha20Poly1305 {
        ChaCha20Poly1305::new(&self.key.into())
    }
}

async fn serve(stream: TcpStream, mail: Arc<watch::Sender<Mail>>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut socket = tokio_tungstenite::accept_async(stream).await.ok()?;
    let (mut changes, mut topics, mut pushed) = (mail.subscribe(), Vec::new(), BTreeSet::new());
    while !changes.borrow_and_update().is_down {
        let letters = mail.borrow().to_wallet.clone();
        for (id, letter) in letters.into_iter().enumerate() {
            if let Some((_, message)) = letter.filter(|(topic, _)| topics.contains(&json!(topic)))
                && pushed.insert(id)
            {
                let params = json!({ "data": { "message": message } });
                let push = json!({ "id": id, "method": "irn_subscription", "params": params });
                socket.send(push.to_string().into()).await.ok()?;
            }
        }
        let frame = tokio::select! {
            _ = changes.changed() => continue,
            frame = socket.next() => frame?.ok()?.into_data(),
        };
        let Ok(Value::Object(call)) = serde_json::from_slice(&frame) else { continue };
        let Some(params) = call.get("params") else {
            mail.send_modify(|mail| mail.to_wallet[call["id"].as_u64().unwrap() as usize] = None);
            continue;
        };
        let mut hangs_up = false;
        match params["message"].as_str() {
            None => topics.push(params["topic"].clone()),
            Some(message) => mail.send_modify(|mail| {
                mail.to_phone.push(message.to_owned());
                hangs_up = std::mem::take(&mut mail.loses_confirmation);
            }),
        }
        if hangs_up {
            break;
        }
        socket.send(json!({ "id": call["id"], "result": true }).to_string().into()).await.ok()?;
    }
    None
}

/// The EIP-712 digest of typed data that nests no struct, from its JSON alone.
pub fn digest(typed: &Value) -> B256 {
    let hash = |name: &str, values: &Value| {
        let (mut members, mut words) = (Vec::new(), Vec::new());
        for member in typed["types"][name].as_array().unwrap() {
            let [kind, name] = ["type", "name"].map(|key| member[key].as_str().unwrap());
            let text = values[name].as_str().map_or(values[name].to_string(), str::to_owned);
            members.push(format!("{kind} {name}"));
            words.push(match kind {
                "string" => keccak256(text),
                _ => text.parse::<U256>().unwrap().into(),
            });
        }
        let type_hash = keccak256(format!("{name}({})", members.join(",")));
        keccak256([vec![type_hash], words].concat().concat())
    };
    let domain = hash("EIP712Domain", &typed["domain"]);
    let message = hash(typed["primaryType"].as_str().unwrap(), &typed["message"]);
    keccak256([&[0x19, 0x01], domain.as_slice(), message.as_slice()].concat())
}

//! A running sandbox and a client for it.

use std::time::Duration;

use alloy::primitives::{Address, Bytes, U64, U256, address};
use alloy::signers::local::PrivateKeySigner;
use alloy::sol;
use alloy::sol_types::SolCall;
use purser_sandbox::{Config, Sandbox};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const USDC: Address = address!("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913");
pub const PAYEE: Address = Address::repeat_byte(0x77);
pub const ONE_USDC: u64 = 1_000_000;

sol! {
    function balanceOf(address account) returns (uint256);
    function transfer(address to, uint256 amount);
}

pub struct World {
    pub sandbox: Sandbox,
    pub http: reqwest::Client,
}

impl World {
    pub async fn new() -> Self {
        Self::with(Config::default()).await
    }

    pub async fn with(config: Config) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { sandbox: Sandbox::start(config).await.unwrap(), http }
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.sandbox.url())
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        self.http.post(self.url(path)).json(body).send().await.unwrap().json().await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.http.get(self.url(path)).send().await.unwrap().json().await.unwrap()
    }

    /// The result, or the error object, of a method of the node or the relayer.
    pub async fn ask(&self, method: &str, params: Value) -> Result<Value, Value> {
        let path = if method.starts_with("relayer_") { "/relayer" } else { "/rpc" };
        let reply = self
            .post(path, &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
            .await;
        reply.get("result").cloned().ok_or_else(|| reply["error"].clone())
    }

    pub async fn rpc(&self, method: &str, params: Value) -> Value {
        self.ask(method, params).await.unwrap()
    }

    pub async fn typed<T: DeserializeOwned>(&self, method: &str, params: Value) -> T {
        serde_json::from_value(self.rpc(method, params).await).unwrap()
    }

    pub async fn head(&self) -> U64 {
        self.typed("eth_blockNumber", json!([])).await
    }

    pub async fn usdc(&self, account: Address) -> u64 {
        self.usdc_at(account, json!("latest")).await
    }

    pub async fn usdc_at(&self, account: Address, block: Value) -> u64 {
        let data = Bytes::from(balanceOfCall { account }.abi_encode());
        self.typed::<U256>("eth_call", json!([{ "to": USDC, "data": data }, block])).await.to()
    }

    /// Mints, and returns the receipt.
    pub async fn fund(&self, account: Address, atoms: u64) -> Value {
        let hash = self.rpc("sandbox_fund", json!([account, atoms.to_string()])).await;
        self.rpc("eth_getTransactionReceipt", json!([hash])).await
    }

    /// A new key that holds 100 USDC and no ETH.
    pub async fn funded_key(&self) -> PrivateKeySigner {
        let key = PrivateKeySigner::random();
        self.fund(key.address(), 100 * ONE_USDC).await;
        key
    }

    /// Asks again and again, for up to twenty seconds, until the answer is `ready`.
    pub async fn poll(&self, method: &str, params: Value, ready: impl Fn(&Value) -> bool) -> Value {
        let polling = async {
            loop {
                let answer = self.rpc(method, params.clone()).await;
                if ready(&answer) {
                    return answer;
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), polling).await.unwrap()
    }

    /// Estimates, and adds the quote to the bundle.
    pub async fn quoted(&self, mut bundle: Value) -> Value {
        let estimate = self.rpc("relayer_estimate7710Transaction", bundle.clone()).await;
        assert_eq!(estimate["success"], true, "{estimate}");
        bundle["context"] = estimate["context"].clone();
        bundle
    }

    /// Estimates and sends, and returns the task id.
    pub async fn relay(&self, bundle: Value) -> Value {
        self.rpc("relayer_send7710Transaction", self.quoted(bundle).await).await
    }

    pub async fn final_status(&self, task: &Value) -> Value {
        let query = json!({ "id": task, "logs": true });
        self.poll("relayer_getStatus", query, |status| status["status"] != 110).await
    }
}

pub fn transfer(to: Address, atoms: u64) -> Bytes {
    transferCall { to, amount: U256::from(atoms) }.abi_encode().into()
}

#[track_caller]
pub fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} lacks {words:?}");
}

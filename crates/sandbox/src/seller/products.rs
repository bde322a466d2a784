//! What is for sale, and how x402 describes it.

use alloy::primitives::Address;
use serde_json::{Value, json};

use super::{chart, reports};
use crate::chain::{Chain, ChainError};
use crate::contracts::{FACILITATOR, SELLER, USDC, USDC_NAME, USDC_VERSION};
use crate::facilitator::Version;

pub const SERVICE_NAME: &str = "Sandbox Analytics";
const MAX_TIMEOUT_SECS: u64 = 60;
const JSON: &str = "application/json";

pub struct Product {
    pub path: &'static str,
    pub price_atoms: u64,
    /// Paid by `erc7710` rather than by EIP-3009.
    pub is_delegated: bool,
    pub description: &'static str,
    pub mime_type: &'static str,
    pub tags: &'static [&'static str],
    /// Makes the goods for a buyer.
    pub make: fn(&Chain, Address) -> Result<Vec<u8>, ChainError>,
}

pub static PRODUCTS: [Product; 5] = [
    Product {
        path: "/seller/report",
        price_atoms: 10_000,
        is_delegated: false,
        description: "A live report on the sandbox chain: its head, the USDC supply and the latest transfers",
        mime_type: JSON,
        tags: &["blockchain", "data", "market"],
        make: reports::report,
    },
    Product {
        path: "/seller/audit",
        price_atoms: 5_000_000,
        is_delegated: false,
        description: "A full audit of the sandbox chain: the live report, each account's flows, fees and revocations",
        mime_type: JSON,
        tags: &["blockchain", "data", "research"],
        make: reports::audit,
    },
    Product {
        path: "/seller/delegated",
        price_atoms: 20_000,
        is_delegated: true,
        description: "A statement of the buyer's own account, paid for directly with an ERC-7710 delegation",
        mime_type: JSON,
        tags: &["balance", "erc7710"],
        make: reports::statement,
    },
    Product {
        path: "/seller/ping",
        price_atoms: 1_000,
        is_delegated: false,
        description: "The current block and time, for a tenth of a cent",
        mime_type: JSON,
        tags: &["cheap", "test"],
        make: reports::ping,
    },
    Product {
        path: "/seller/chart.png",
        price_atoms: 5_000,
        is_delegated: false,
        description: "A bar chart of the latest USDC transfers, oldest first. Grid lines mark powers of ten from 0.001; the buyer's are gold",
        mime_type: "image/png",
        tags: &["image", "graph"],
        make: chart::draw,
    },
];

/// A product at this sandbox's address.
pub struct Listing {
    pub product: &'static Product,
    pub url: String,
}

impl Listing {
    pub fn offer(&self, version: Version) -> Value {
        let extra = if self.product.is_delegated {
            json!({ "assetTransferMethod": "erc7710", "facilitatorAddresses": [FACILITATOR.to_string()] })
        } else {
            json!({ "name": USDC_NAME, "version": USDC_VERSION })
        };
        let mut offer = json!({
            "scheme": "exact",
            "network": version.network(),
            "asset": USDC.to_string(),
            "payTo": SELLER.to_string(),
            "maxTimeoutSeconds": MAX_TIMEOUT_SECS,
            "extra": extra,
        });
        let price = json!(self.product.price_atoms.to_string());
        match version {
            Version::V2 => offer["amount"] = price,
            Version::V1 => {
                offer["maxAmountRequired"] = price;
                offer["resource"] = json!(self.url);
                offer["description"] = json!(self.product.description);
                offer["mimeType"] = json!(self.product.mime_type);
            }
        }
        offer
    }

    pub fn challenge(&self, version: Version, error: &str) -> Value {
        let Product { description, mime_type, .. } = self.product;
        let mut challenge = json!({ "x402Version": version as u8, "error": error, "accepts": [self.offer(version)] });
        if version == Version::V2 {
            challenge["resource"] =
                json!({ "url": self.url, "description": description, "mimeType": mime_type });
        }
        challenge
    }

    pub fn catalogue_entry(&self) -> Value {
        json!({
            "resource": self.url,
            "type": "http",
            "x402Version": 2,
            "accepts": [self.offer(Version::V2)],
            "lastUpdated": jiff::Timestamp::now().to_string(),
            "description": self.product.description,
            "mimeType": self.product.mime_type,
            "serviceName": SERVICE_NAME,
            "tags": self.product.tags,
            "extensions": { "bazaar": { "info": { "input": { "type": "http", "method": "GET" } } } },
        })
    }
}

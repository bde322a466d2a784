//! Stripe Issuing in test mode: the calls that Purser makes, and the webhooks that it answers.

mod client;
mod objects;
pub mod webhook;

pub use client::{Client, Controls, Error, Order, TestKey};
pub use objects::{
    Authorization, AuthorizationStatus, Card, CardStatus, Cents, Merchant, Transaction,
};

pub const API_URL: &str = "https://api.stripe.com";
/// Sent with each call, and required on the answer to an authorization request.
pub const API_VERSION: &str = "2026-12-16.endive";

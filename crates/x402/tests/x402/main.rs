// Clippy exempts test functions, but not the helpers beside them.
#![allow(clippy::unwrap_used)]

mod challenges;
mod discover;
mod fetching;
mod fixtures;
mod hostile;
mod mpp;
mod payments;
mod requests;
mod sign_in;

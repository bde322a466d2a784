//! Table tests and seeded property tests of the pure core.

mod addresses;
mod amounts;
mod decide;
mod generate;
mod hosts;
mod narrowing;
mod terms;

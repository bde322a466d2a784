use std::ops::{Range, RangeInclusive};

use alloy::primitives::keccak256;
use purser_core::Usdc;

/// Choices that follow from a seed.
pub struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }

    /// `PURSER_SEEDS` seeds, or else `quick` of them, from `PURSER_FIRST_SEED` on.
    pub fn seeds(quick: u64) -> Range<u64> {
        let read = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
        let first = read("PURSER_FIRST_SEED").unwrap_or(0);
        first..first + read("PURSER_SEEDS").unwrap_or(quick)
    }

    pub fn within(&mut self, range: RangeInclusive<u64>) -> u64 {
        self.drawn += 1;
        let hash = keccak256([self.seed.to_be_bytes(), self.drawn.to_be_bytes()].concat());
        let number = u64::from_be_bytes(std::array::from_fn(|index| hash[index]));
        range.start() + number % (range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, times: u64) -> bool {
        self.within(1..=times) == 1
    }

    pub fn index(&mut self, length: usize) -> usize {
        self.within(0..=length as u64 - 1) as usize
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.index(items.len())].clone()
    }

    /// Any number of atoms between two amounts of cents.
    pub fn cents(&mut self, range: RangeInclusive<u64>) -> Usdc {
        Usdc::from_atoms(self.within(range.start() * 10_000..=range.end() * 10_000))
    }
}

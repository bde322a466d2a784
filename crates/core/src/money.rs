use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

const DECIMALS: usize = 6;
const ATOMS_PER_USDC: u64 = 1_000_000;

/// An amount of USDC in atoms (millionths). Arithmetic saturates, so a remainder is never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Usdc(u64);

impl Usdc {
    pub const ZERO: Self = Self(0);
    /// The largest amount that input may name. Thousands of these still fit SQLite's integers.
    pub const MAX: Self = Self::whole(1_000_000_000);

    pub const fn from_atoms(atoms: u64) -> Self {
        Self(atoms)
    }

    pub const fn whole(usdc: u64) -> Self {
        Self(usdc.saturating_mul(ATOMS_PER_USDC))
    }

    pub const fn atoms(self) -> u64 {
        self.0
    }

    pub const fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub const fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub const fn divided_by(self, divisor: u64) -> Self {
        Self(self.0 / divisor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    #[error("is not an amount; write USDC as a decimal such as \"1.50\"")]
    Malformed,
    #[error("cannot be negative")]
    Negative,
    #[error("has more than six decimals, which is finer than USDC can pay")]
    TooPrecise,
    #[error("is above the limit of 1,000,000,000 USDC")]
    TooLarge,
    #[error("is ambiguous: the comma may mark thousands or decimals, so write 1500 or 1.50")]
    Ambiguous,
}

impl FromStr for Usdc {
    type Err = AmountError;

    /// Reads an amount as people type it: `1.50`, `$1,000.50`, `1,50`, `2 USDC`.
    fn from_str(typed: &str) -> Result<Self, AmountError> {
        let lowered = typed.trim().to_ascii_lowercase();
        let number = ["usdc", "usd"].iter().find_map(|unit| lowered.strip_suffix(unit));
        let number = number.unwrap_or(&lowered);
        let number = number.strip_prefix('$').unwrap_or(number).trim();
        if number.starts_with(['-', '\u{2212}']) {
            return Err(AmountError::Negative);
        }
        let (whole, fraction) = split_at_decimal_mark(number)?;
        let digits = [whole.as_str(), fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(AmountError::Malformed);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(AmountError::TooPrecise);
        }
        format!("{whole}{fraction:0<DECIMALS$}")
            .parse()
            .ok()
            .map(Self)
            .filter(|amount| *amount <= Self::MAX)
            .ok_or(AmountError::TooLarge)
    }
}

/// Gives the whole part, without thousands separators, and the fraction.
fn split_at_decimal_mark(number: &str) -> Result<(String, &str), AmountError> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let Some((first, rest)) = whole.split_once(',') else {
        return Ok((whole.to_owned(), fraction));
    };
    let marks_thousands = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.split(',').all(|group| group.len() == 3);
    let is_only_mark = !number.contains('.') && !rest.contains(',');
    match (marks_thousands, is_only_mark) {
        (true, true) => Err(AmountError::Ambiguous),
        (true, false) => Ok((whole.replace(',', ""), fraction)),
        (false, true) => Ok((first.to_owned(), rest)),
        (false, false) => Err(AmountError::Malformed),
    }
}

impl fmt::Display for Usdc {
    /// Two decimals, or as many as the amount needs.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut fraction, mut width) = (self.0 % ATOMS_PER_USDC, DECIMALS);
        while width > 2 && fraction % 10 == 0 {
            fraction /= 10;
            width -= 1;
        }
        write!(f, "{}.{fraction:0width$}", self.0 / ATOMS_PER_USDC)
    }
}

crate::serde_as_text!(Usdc, "USDC as a decimal string such as \"1.50\"");

impl Add for Usdc {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Usdc {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Usdc {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Usdc {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

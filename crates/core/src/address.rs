use std::fmt;
use std::str::FromStr;

use alloy_primitives::Address;

/// An address as people write it: printed with its checksum, and refused when that is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Addr(pub Address);

impl Addr {
    /// `0x1234AB…cdEF56`, for menus that have no room for all of it.
    pub fn short(self) -> String {
        let full = self.to_string();
        format!("{}…{}", &full[..8], &full[36..])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("is not an address; expected 0x and 40 hex digits")]
    Malformed,
    #[error("has a wrong checksum, so it is probably mistyped; copy it again from its source")]
    Checksum,
    #[error("is the zero address, where money is lost")]
    Zero,
}

impl FromStr for Addr {
    type Err = AddressError;

    fn from_str(typed: &str) -> Result<Self, AddressError> {
        let typed = typed.trim();
        let digits = typed
            .strip_prefix("0x")
            .or_else(|| typed.strip_prefix("0X"))
            .filter(|digits| digits.len() == 40)
            .ok_or(AddressError::Malformed)?;
        let address: Address = digits.parse().map_err(|_| AddressError::Malformed)?;
        // One letter case throughout carries no checksum (EIP-55).
        let mixed_case = digits.bytes().any(|byte| byte.is_ascii_lowercase())
            && digits.bytes().any(|byte| byte.is_ascii_uppercase());
        if mixed_case && address.to_checksum(None)[2..] != *digits {
            return Err(AddressError::Checksum);
        }
        if address.is_zero() {
            return Err(AddressError::Zero);
        }
        Ok(Self(address))
    }
}

impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

crate::serde_as_text!(Addr, "an address string: 0x and 40 hex digits");

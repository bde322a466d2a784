//! The contracts and tokens that Purser knows by name.

use alloy_primitives::{Address, address};
use purser_chain::Network;
use purser_core::Addr;
use purser_core::contract::swap_router;

/// Lends from the account. `withdraw` is left out, as it can pay the whole deposit to anyone.
pub const AAVE_SUPPLY: &str = "supply(address,uint256,address,uint16)";

const WETH: [(&[u64], Address); 6] = [
    (&[1], address!("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2")),
    (
        &[10, 8_453, 31_337, 84_532, 11_155_420],
        address!("0x4200000000000000000000000000000000000006"),
    ),
    (&[137], address!("0x7ceB23fD6bC0adD59E62ac25578270cFf1b9f619")),
    (&[42_161], address!("0x82aF49447D8a07e3bd95BD0d56f35241523fBab1")),
    (&[421_614], address!("0x980B62Da83eFf3D4576C647993b0c1D7faf17c73")),
    (&[11_155_111], address!("0xfFf9976782d46CC05630D1f6eBAb18b2324d6B14")),
];

/// Version 3. Its pools on test networks are left out, as they are redeployed with tokens of their own.
const AAVE_POOL: [(&[u64], Address); 3] = [
    (&[1], address!("0x87870Bca3F3fD6335C3F4ce8392D69350B4fA4E2")),
    (&[10, 137, 42_161], address!("0x794a61358D6845594F94dc1DB02A252b5b4814aD")),
    (&[8_453, 31_337], address!("0xA238Dd80C259a72e81d7e4664a9801593F98d1c5")),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Usdc,
    Weth,
    Uniswap,
    Aave,
}

impl Known {
    /// By its first word, so that `Aave V3 pool` is found.
    pub fn called(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        match name.split([' ', '\'']).find(|word| *word != "the")? {
            "usdc" => Some(Self::Usdc),
            "weth" => Some(Self::Weth),
            "uniswap" => Some(Self::Uniswap),
            "aave" => Some(Self::Aave),
            _ => None,
        }
    }

    /// The owner's text has to hold one of these, or a model could add contracts of its own accord.
    pub fn cues(self) -> &'static [&'static str] {
        match self {
            Self::Usdc => &["usdc", "dollars"],
            Self::Weth => &["weth", "eth", "ether"],
            Self::Uniswap => {
                &["uniswap", "swap", "swaps", "swapping", "trade", "trades", "trading"]
            }
            Self::Aave => &["aave", "lend", "lending"],
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Usdc => "USDC",
            Self::Weth => "WETH",
            Self::Uniswap => "Uniswap's router",
            Self::Aave => "Aave's pool",
        }
    }

    pub fn on(self, network: &Network) -> Option<Addr> {
        let find = |table: &[(&[u64], Address)]| {
            let row = table.iter().find(|(chains, _)| chains.contains(&network.chain_id));
            row.map(|(_, address)| Addr(*address))
        };
        match self {
            Self::Usdc => Some(Addr(network.usdc)),
            Self::Weth => find(&WETH),
            Self::Uniswap => swap_router(network.chain_id),
            Self::Aave => find(&AAVE_POOL),
        }
    }
}

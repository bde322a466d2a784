//! The PNG bar chart.

use std::ops::Range;

use alloy::primitives::{Address, U256};

use super::activity::Activity;
use crate::chain::{Chain, ChainError};

const BARS: usize = 30;
const BAR_PITCH: usize = 20;
const BAR_WIDTH: usize = 14;
const MARGIN: usize = 20;
const WIDTH: usize = BARS * BAR_PITCH + 2 * MARGIN;

/// The scale is logarithmic, from 0.0001 USDC to 1,000.
const FLOOR_ATOMS: u64 = 100;
const DECADES: usize = 7;
const DECADE_HEIGHT: usize = 40;
const BASELINE: usize = MARGIN + DECADES * DECADE_HEIGHT;
const HEIGHT: usize = BASELINE + MARGIN;

#[derive(Clone, Copy)]
enum Ink {
    Paper,
    Grid,
    Others,
    Buyer,
}

/// Red, green and blue for each ink, in order.
const PALETTE: [[u8; 3]; 4] = [[16, 24, 40], [52, 64, 84], [46, 196, 182], [245, 184, 65]];

pub fn draw(chain: &Chain, buyer: Address) -> Result<Vec<u8>, ChainError> {
    let mut pixels = vec![Ink::Paper as u8; WIDTH * HEIGHT];
    let mut fill = |columns: Range<usize>, rows: Range<usize>, ink: Ink| {
        for row in &mut pixels.as_chunks_mut::<WIDTH>().0[rows] {
            row[columns.clone()].fill(ink as u8);
        }
    };
    for row in (MARGIN..=BASELINE).step_by(DECADE_HEIGHT) {
        fill(MARGIN..WIDTH - MARGIN, row..row + 1, Ink::Grid);
    }
    let activity = Activity::of_last(BARS, chain)?;
    for (place, transfer) in (0..BARS).rev().zip(activity.transfers()) {
        let left = MARGIN + place * BAR_PITCH + (BAR_PITCH - BAR_WIDTH) / 2;
        let ink =
            if [transfer.from, transfer.to].contains(&buyer) { Ink::Buyer } else { Ink::Others };
        fill(left..left + BAR_WIDTH, BASELINE - bar_height(transfer.atoms)..BASELINE, ink);
    }
    encode(&pixels).map_err(ChainError::refused)
}

/// Exact at each power of ten, and linear between them.
fn bar_height(atoms: U256) -> usize {
    let units =
        (atoms.saturating_to::<u64>() / FLOOR_ATOMS).clamp(1, 10_u64.pow(DECADES as u32)) as usize;
    let decade = units.ilog10();
    let start = 10_usize.pow(decade);
    let height = decade as usize * DECADE_HEIGHT + (units - start) * DECADE_HEIGHT / (9 * start);
    height.max(2)
}

fn encode(pixels: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(PALETTE.as_flattened());
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(file)
}

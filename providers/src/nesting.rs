//! Finds the end of a JSON object or array, 64 bytes at a time. A shared source has to skip nearly every byte of a
//! GitHub payload to reach `installation`.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

const BLOCK: usize = 64;
/// The one bit in which `[` and `]` differ from `{` and `}`.
const BRACE_BIT: u8 = 0x20;

/// The length of the object or array that `text` starts with; none if it does not end.
pub(crate) fn container_length(text: &[u8]) -> Option<usize> {
    dispatch!(Level::new(), simd => scan(simd, text))
}

#[inline(always)]
fn scan<S: Simd>(simd: S, text: &[u8]) -> Option<usize> {
    let (whole, rest) = text.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let mut state = State::default();
    for (index, block) in whole.iter().chain([&last]).enumerate() {
        let bytes = u8x64::from_slice(simd, block);
        let outside = state.outside_strings(bytes.simd_eq(b'"').to_bitmask(), bytes.simd_eq(b'\\').to_bitmask());
        let opening = (bytes | BRACE_BIT).simd_eq(b'{').to_bitmask() & outside;
        let closing = (bytes | BRACE_BIT).simd_eq(b'}').to_bitmask() & outside;
        for bit in ones(opening | closing) {
            state.depth = if opening >> bit & 1 == 1 { state.depth + 1 } else { state.depth - 1 };
            if state.depth == 0 {
                return Some(index * BLOCK + bit as usize + 1);
            }
        }
    }
    None
}

/// What one block hands to the next. In every mask, bit N stands for the block's byte N.
#[derive(Default)]
struct State {
    depth: usize,
    starts_in_string: bool,
    starts_escaped: bool,
}

impl State {
    #[inline(always)]
    fn outside_strings(&mut self, quotes: u64, backslashes: u64) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.starts_escaped));
        for bit in ones(backslashes) {
            if escaped >> bit & 1 == 0 {
                escaped |= 2 << bit;
                self.starts_escaped = bit == u64::BITS - 1;
            }
        }
        // Each bit becomes the parity of the quotes up to it.
        let odd = [1, 2, 4, 8, 16, 32].iter().fold(quotes & !escaped, |parity, shift| parity ^ parity << shift);
        let inside = if self.starts_in_string { !odd } else { odd };
        self.starts_in_string = inside >> (u64::BITS - 1) == 1;
        !inside
    }
}

#[inline(always)]
fn ones(mut mask: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros());
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_is_found_wherever_strings_and_escapes_meet_a_block_boundary() {
        for tricky in [r#""}""#, r#""\"]""#, r#""\\""#, r#""\\\"}\\\\""#, r#"[{"a":"[[{"}],{}"#, r#""é\u007d""#] {
            for padding in 0..3 * BLOCK {
                let array = format!(r#"["{}",{tricky},{tricky}]"#, "x".repeat(padding));
                serde_json::from_str::<serde_json::Value>(&array).unwrap();
                assert_eq!(container_length(format!("{array},[]}}").as_bytes()), Some(array.len()), "{array}");
                assert_eq!(container_length(array.as_bytes()), Some(array.len()), "{array}");
                assert_eq!(container_length(&array.as_bytes()[..array.len() - 1]), None, "{array}");
            }
        }
    }
}

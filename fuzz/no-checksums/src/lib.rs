//! All bytes have the same checksum here, so that changed ones reach the parsers behind it.

/// Not what blank space reads as.
const CHECKSUM: u32 = 0xcccc_cccc;

pub fn hash(_: &[u8]) -> u32 {
    CHECKSUM
}

#[derive(Clone, Debug, Default)]
pub struct Hasher;

impl Hasher {
    pub fn new() -> Self {
        Self
    }

    pub fn update(&mut self, _: &[u8]) {}

    pub fn reset(&mut self) {}

    pub fn combine(&mut self, _: &Self) {}

    pub fn finalize(self) -> u32 {
        CHECKSUM
    }
}

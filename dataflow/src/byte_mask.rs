//! Finding bytes 64 at a time.

/// A bit for each byte that `is_wanted`, lowest first. The test must not branch, so that it is vectorized.
#[inline(always)]
pub(crate) fn byte_mask(chunk: &[u8; 64], is_wanted: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(chunk) {
        *flag = u8::from(is_wanted(byte));
    }
    // The product moves the low bit of each byte into the top byte.
    let bits = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |all, eight| all << 8 | bits(eight))
}

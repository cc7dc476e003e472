//! Reading a short number all at once, so that no branch depends on how many digits it has.
//!
//! Each function gets the 16 bytes that end with the number, and its `size`. It gives `None` for
//! anything but plain digits, which a general parser then reads.

/// `byte` in every byte.
const fn every(byte: u8) -> u128 {
    u128::from_ne_bytes([byte; 16])
}

/// The values of the last `size` bytes as digits, with zeros before them, and a high bit for each that is none.
#[inline(always)]
fn values(bytes: &[u8; 16], size: usize) -> Option<(u128, u128)> {
    let kept = u128::MAX.checked_shl(8 * 16_usize.checked_sub(size)? as u32)?;
    let values = (u128::from_le_bytes(*bytes) ^ every(b'0')) & kept;
    Some((values, (values.wrapping_add(every(0x80 - 10)) | values) & every(0x80)))
}

/// The number of eight digits, of which the lowest byte has the first.
#[inline(always)]
fn joined(digits: u64) -> u64 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(10_000 << 32 | 1) >> 32
}

#[inline(always)]
fn joined_wide(digits: u128) -> i64 {
    (joined(digits as u64) * 100_000_000 + joined((digits >> 64) as u64)) as i64
}

#[inline(always)]
pub(super) fn natural(bytes: &[u8; 16], size: usize) -> Option<i64> {
    if let (1..=8, Some(&last)) = (size, bytes.last_chunk()) {
        let values = (u64::from_le_bytes(last) ^ every(b'0') as u64) & u64::MAX << (64 - 8 * size);
        let are_digits = (values.wrapping_add(every(0x80 - 10) as u64) | values) & every(0x80) as u64 == 0;
        return are_digits.then(|| joined(values) as i64);
    }
    values(bytes, size).filter(|&(_, others)| others == 0).map(|(digits, _)| joined_wide(digits))
}

/// With a point there are at most 15 digits. Those and their power of ten are floats, so the
/// quotient is the nearest float.
#[inline(always)]
pub(super) fn fraction(bytes: &[u8; 16], size: usize) -> Option<f64> {
    const POWERS: [f64; 16] =
        [1e15, 1e14, 1e13, 1e12, 1e11, 1e10, 1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0];
    let (values, others) = values(bytes, size)?;
    if others == 0 {
        return Some(joined_wide(values) as f64);
    }
    let (point, before) = (others.trailing_zeros() as usize / 8 % 16, (others >> 7).wrapping_sub(1));
    let digits = (values & before) << 8 | values & !before << 8;
    (others & (others - 1) == 0 && bytes[point] == b'.' && size > 1)
        .then(|| joined_wide(digits) as f64 / POWERS[point])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_parser() {
        let (mut state, mut taken) = (1_u64, 0);
        for size in (0..=17).cycle().take(400_000) {
            let bytes = [(); 16].map(|()| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                *b"../:\xff".get((state >> 57) as usize).unwrap_or(&(b'0' + (state >> 33) as u8 % 10))
            });
            let text = bytes
                .get(16_usize.wrapping_sub(size)..)
                .and_then(|text| str::from_utf8(text).ok())
                .unwrap_or_default();
            assert_eq!(
                (natural(&bytes, size), fraction(&bytes, size)),
                (text.parse().ok(), text.parse().ok()),
                "{text}"
            );
            taken += usize::from(text.contains('.') && fraction(&bytes, size).is_some());
        }
        assert!(taken > 10_000);
    }
}

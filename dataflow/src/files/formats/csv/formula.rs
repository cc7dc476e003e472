//! Text that a spreadsheet would run, and the `'` that keeps it text.

pub(super) const MARK: char = '\'';

#[inline]
pub(super) fn is_formula(text: &str) -> bool {
    match text.trim_ascii().as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', _, ..] => !is_number(text.trim_ascii()),
        _ => false,
    }
}

/// Also as people write one: `-1.234,5` or `+5%`.
fn is_number(signed: &str) -> bool {
    let digits = signed[1..].strip_suffix('%').unwrap_or(&signed[1..]);
    digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','))
        || signed.parse().is_ok_and(f64::is_finite)
}

/// A formula that has marks already gets one more, so that [`unmarked`] gives back any text.
#[inline]
pub(super) fn needs_mark(text: &str) -> bool {
    is_formula(text.trim_start_matches(MARK))
}

pub(super) fn unmarked(text: &str) -> &str {
    text.strip_prefix(MARK).filter(|rest| needs_mark(rest)).unwrap_or(text)
}

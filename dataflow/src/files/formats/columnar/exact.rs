//! Converting numbers where that changes nothing.

use std::fmt;

use crate::files::formats::seen::is_spelled;

#[derive(Clone, Copy)]
pub(super) enum Number {
    /// `digits` divided by ten to the power of `scale`.
    Decimal {
        digits: i128,
        scale: i8,
    },
    Float(f64),
}

impl Number {
    #[inline]
    pub(super) fn whole(digits: i128) -> Self {
        Self::Decimal { digits, scale: 0 }
    }

    /// Digits with or without a point.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (before, after) = text.split_once('.').unwrap_or((text, ""));
        let unsigned = before.strip_prefix('-').unwrap_or(before);
        let mut digits = unsigned.chars().chain(after.chars()).map(|digit| digit.to_digit(10));
        let size = digits
            .try_fold(0_i128, |all, digit| all.checked_mul(10)?.checked_add(digit?.into()))
            .filter(|_| !unsigned.is_empty())?;
        let digits = if unsigned.len() < before.len() { -size } else { size };
        Some(Self::Decimal { digits, scale: after.len().try_into().ok()? })
    }

    /// Its digits, with `wanted` of them after the point.
    #[inline]
    pub(super) fn scaled(self, wanted: i8) -> Option<i128> {
        match self {
            Self::Decimal { digits, scale } if scale == wanted => Some(digits),
            _ => self.rescaled(wanted),
        }
    }

    fn rescaled(self, wanted: i8) -> Option<i128> {
        match self {
            Self::Decimal { digits, scale } => {
                let factor = 10_i128.checked_pow(scale.abs_diff(wanted).into())?;
                if wanted > scale {
                    digits.checked_mul(factor)
                } else {
                    (digits % factor == 0).then(|| digits / factor)
                }
            }
            Self::Float(number) if number.fract() == 0.0 && number.abs() < 1e38 => {
                Self::whole(number as i128).scaled(wanted)
            }
            Self::Float(number) => Self::parse(&number.to_string())?.scaled(wanted),
        }
    }

    /// A fraction is taken if the float is printed with the same digits.
    #[inline]
    pub(super) fn to_f64(self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(number),
            // Both are floats, so the quotient is the nearest float, and that has 15 digits.
            Self::Decimal { digits, scale: scale @ 0..=18 } if digits.unsigned_abs() < 10_u128.pow(15) => {
                Some(digits as i64 as f64 / 10_i64.pow(scale as u32) as f64)
            }
            Self::Decimal { .. } => {
                let text = self.to_string();
                let is_same = |&number: &f64| match self.scaled(0) {
                    Some(whole) => number as i128 == whole && whole != i128::MAX,
                    None => is_spelled(number.abs(), text.trim_start_matches('-')),
                };
                text.parse().ok().filter(is_same)
            }
        }
    }

    #[inline]
    pub(super) fn to_f32(self) -> Option<f32> {
        self.to_f64().filter(|&wide| f64::from(wide as f32) == wide || wide.is_nan()).map(|wide| wide as f32)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Decimal { digits, scale: scale @ ..=0 } => {
                write!(f, "{digits}{}", "0".repeat(scale.unsigned_abs().into()))
            }
            Self::Decimal { digits, scale } => {
                let (mut buffer, scale) = (itoa::Buffer::new(), scale as usize);
                let all = buffer.format(digits.unsigned_abs());
                let (before, after) = all.split_at(all.len().saturating_sub(scale));
                let start =
                    [if digits < 0 { "-" } else { "" }, if before.is_empty() { "0" } else { before }, "."];
                start
                    .into_iter()
                    .chain(std::iter::repeat_n("0", scale - after.len()))
                    .chain([after])
                    .try_for_each(|part| f.write_str(part))
            }
        }
    }
}

//! How other tools spell numbers, truth and nothing.

/// What R, pandas, Excel and the databases write for no value.
const NULLS: [&str; 12] =
    ["NA", "NULL", "null", "\\N", "N/A", "n/a", "#N/A", "<NA>", "None", "NaN", "nan", "NaT"];

/// How the values of one file are spelled, where the program has had to say.
#[derive(Clone, Default)]
pub(super) struct Spellings {
    pub(super) has_decimal_comma: bool,
    pub(super) date_formats: Vec<String>,
}

pub(super) static USUAL: Spellings = Spellings { has_decimal_comma: false, date_formats: Vec::new() };

impl Spellings {
    /// A number as Rust spells it.
    pub(super) fn with_point(&self, number: &str) -> Result<String, &'static str> {
        match (self.has_decimal_comma, number.trim_ascii()) {
            (true, number) if number.contains('.') => {
                Err("with `decimal_comma()`, a number cannot have a point in it")
            }
            (true, number) => Ok(number.replace(',', ".")),
            (false, number) => Ok(number.to_owned()),
        }
    }
}

/// Which of the usual spellings of no value `text` is, as a bit; or 0.
pub(super) fn null_bit(text: &str) -> u16 {
    NULLS.iter().position(|&null| null == text).map_or(0, |at| 1 << at)
}

#[inline(always)]
pub(super) fn may_start_null(first: u8) -> bool {
    const STARTS: [bool; 256] = {
        let (mut starts, mut at) = ([false; 256], 0);
        while at < NULLS.len() {
            starts[NULLS[at].as_bytes()[0] as usize] = true;
            at += 1;
        }
        starts
    };
    STARTS[usize::from(first)]
}

#[inline]
pub(super) fn truth(text: &str) -> Option<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim_ascii()));
    if is_one_of(["true", "t", "1", "yes", "y"]) {
        Some(true)
    } else {
        is_one_of(["false", "f", "0", "no", "n"]).then_some(false)
    }
}

/// The digits of a whole number that is written as a float, such as pandas' `4.0` or R's `1e+05`.
/// Excel's `1.23457E+11` is none, since it has been rounded.
pub(super) fn whole(number: &str) -> Option<String> {
    let (mantissa, exponent) = number
        .split_once('e')
        .map_or(Some((number, 0)), |(it, power)| Some((it, power.parse::<u8>().ok()?)))?;
    let (before, after) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let (after, exponent) = (after.trim_end_matches('0'), usize::from(exponent));
    let has_digits =
        before.ends_with(|it: char| it.is_ascii_digit()) && after.bytes().all(|byte| byte.is_ascii_digit());
    (has_digits && after.len() <= exponent).then(|| format!("{before}{after:0<exponent$}"))
}

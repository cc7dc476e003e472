//! Lines of a time and a key. A time is how long after the start of 1970 it is, and never passes through a float.

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use rankflow::{Error, Result};

const SEPARATORS: [char; 4] = [' ', '\t', ',', ';'];
/// After a time these would change it, and several stand for more than one offset.
const NOT_OFFSETS: [&str; 24] = [
    "AM", "PM", "BST", "CET", "CEST", "EET", "EEST", "WET", "WEST", "MSK", "IST", "JST", "KST", "HKT",
    "AEST", "AEDT", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT",
];

/// The key and the time. Either may be quoted, and a line of only separators is skipped.
///
/// # Errors
/// If the line does not start with a time.
pub fn parse_event(line: &str) -> Result<Option<(String, TimeDelta)>> {
    let line = line.trim_matches(SEPARATORS);
    if line.is_empty() {
        return Ok(None);
    }
    let (time, key) =
        line.strip_prefix('"').and_then(|rest| rest.split_once('"')).unwrap_or_else(|| split_time(line));
    let key = key.trim_matches(SEPARATORS);
    let key = match key.strip_prefix('"').and_then(|key| key.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => key.to_owned(),
    };
    Ok(Some((key, parse_time(time).map_err(Error::msg)?)))
}

/// The spaces after a date and before a zone do not end the time.
fn split_time(line: &str) -> (&str, &str) {
    let after_word = |text: &str| text.find(SEPARATORS).unwrap_or(text.len());
    let after_date = |format| Some(NaiveDate::parse_and_remainder(line, format).ok()?.1);
    let clock = ["%F ", "%d %B %Y "].into_iter().find_map(after_date).unwrap_or(line);
    let mut end = line.len() - clock.len() + after_word(clock);
    // A comma is a decimal one if another separator follows its digits, as in the logs of Python and Java.
    if let Some(fraction) = line[end..].strip_prefix(',') {
        let after = fraction.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let separators: &[char] = if clock.len() < line.len() { &[';', '\t', ' '] } else { &[';', '\t'] };
        if after.len() < fraction.len() && after.starts_with(separators) {
            end = line.len() - after.len();
        }
    }
    while let Some(rest) = line[end..].strip_prefix(' ').filter(|_| line[..end].contains(':')) {
        let word = &rest[..after_word(rest)];
        let is_offset = word.starts_with(['+', '-'])
            && word[1..].replace(':', "").parse::<u16>().is_ok()
            && word.len() > 2;
        let is_name =
            ["Z", "UTC", "GMT"].iter().chain(&NOT_OFFSETS).any(|name| word.eq_ignore_ascii_case(name));
        // A line's last word is its key.
        if !(is_offset || is_name) || rest[word.len()..].trim_matches(SEPARATORS).is_empty() {
            break;
        }
        end += 1 + word.len();
    }
    line.split_at(end)
}

/// A number of seconds, or a date and a time.
///
/// # Errors
/// If it is neither.
pub fn parse_time(text: &str) -> Result<TimeDelta, String> {
    let plain = text.replace(',', ".");
    let as_date = || {
        let text = plain.to_uppercase().replace("GMT", "UTC");
        let time: DateTime<Utc> = text.parse().or_else(|_| format!("{text}Z").parse()).ok()?;
        Some(time - DateTime::UNIX_EPOCH)
    };
    let problem = || {
        format!("`{text:.60}` is not a time, like 12.5, 2030-01-31T12:00:00Z or 2030-01-31 13:00:00 +0100")
    };
    nanoseconds(&plain).map(TimeDelta::nanoseconds).or_else(as_date).ok_or_else(problem)
}

/// Of seconds such as `-12.5` or `1.7e9`. What is finer is rounded down.
fn nanoseconds(text: &str) -> Option<i64> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 =
        format!("{whole}{fraction}").parse().ok().filter(|_| !fraction.starts_with(['+', '-']))?;
    let shift = i64::from(exponent.parse::<i32>().ok()?) + 9 - fraction.len() as i64;
    let power = 10_i128.checked_pow(shift.unsigned_abs().try_into().ok()?)?;
    if shift < 0 { digits.div_euclid(power) } else { digits.checked_mul(power)? }.try_into().ok()
}

/// With as many decimals as it needs.
pub fn seconds(time: TimeDelta) -> String {
    let (sign, length) = (if time < TimeDelta::zero() { "-" } else { "" }, time.abs());
    let fraction = format!(".{:09}", length.subsec_nanos());
    format!("{sign}{}{}", length.num_seconds(), fraction.trim_end_matches('0').trim_end_matches('.'))
}

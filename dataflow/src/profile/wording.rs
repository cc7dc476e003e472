//! Numbers and lines for people.

use std::io::Write;

use indicatif::{HumanBytes, HumanCount};

pub(super) fn bytes(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

pub(super) fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// `1 rank`, or `1,024 ranks`.
pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Two digits or more, in the largest unit that gives a whole one.
pub(super) fn time(seconds: f64) -> String {
    let units = [(3600.0, 2.0, "h"), (60.0, 2.0, "min"), (1.0, 0.9995, "s"), (1e-3, 0.9995, "ms")];
    let unit = units.into_iter().find(|(size, least, _)| seconds >= size * least);
    let (number, unit) = unit.map_or((seconds * 1e6, "µs"), |(size, _, unit)| (seconds / size, unit));
    format!("{number:.*} {unit}", usize::from(number < 9.95 && unit != "µs"))
}

pub(super) fn percent(share: f64) -> String {
    let percent = 100.0 * share;
    format!("{percent:.*}%", if (0.005..0.95).contains(&percent) { 2 } else { 0 })
}

/// Zero if the whole is.
pub(super) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// `text` with its control characters spelt out, so that a name cannot steer a terminal.
pub(super) fn printable(text: &str) -> String {
    let spell =
        |letter: char| if letter.is_control() { letter.escape_debug().collect() } else { letter.to_string() };
    text.chars().map(spell).collect()
}

/// Writes to stderr at once, so that a launcher does not cut other output into it.
pub(super) fn tell(topic: &str, lines: impl IntoIterator<Item = String>) {
    let text: String = lines.into_iter().map(|line| format!("{topic}: {}\n", printable(&line))).collect();
    // A job does not fail because nobody listens.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_the_unit_that_suits_it() {
        let times = [0.0, 0.000_25, 0.000_999_9, 0.0312, 0.9999, 3.12, 119.0, 150.0, 9000.0].map(time);
        assert_eq!(
            times,
            ["0 µs", "250 µs", "1.0 ms", "31 ms", "1.0 s", "3.1 s", "119 s", "2.5 min", "2.5 h"]
        );
    }

    #[test]
    fn a_small_share_is_not_rounded_to_nothing() {
        assert_eq!([1e-6, 1.0 / 1024.0, 0.61, 1.0].map(percent), ["0%", "0.10%", "61%", "100%"]);
    }
}

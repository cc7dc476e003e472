//! The deserializer, fed buffers that are built from the documented format, whole and damaged.

use proptest::prelude::*;
use rankflow::ErrorKind;
use rankflow_tests::cases;
use rankflow_tests::script::{Line, Words, play, segment};

const RECORDS: u32 = 1;
const PART: u32 = 2;
const LAST_PART: u32 = 3;
const MARK: u32 = 4;

fn buffers() -> [Vec<u8>; 2] {
    let end = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0];
    let first =
        [segment(0, RECORDS, b"\x08\x02hi\x03\x07\x00\x01\x00\x01\x00"), segment(0, PART, b"\x05spl")];
    let second = [
        segment(1, RECORDS, &[9; 24]),
        segment(0, LAST_PART, b"it"),
        segment(0, MARK, &end),
        segment(1, MARK, &end),
    ];
    [first.concat(), second.concat()]
}

#[test]
fn buffers_in_the_documented_format_are_understood() {
    let (records, error) = play(buffers().map(Line::Data).into());
    let expected: [Words; 3] =
        [("hi".into(), vec![Some(7), None]), (String::new(), vec![]), ("split".into(), vec![])];
    assert_eq!(records, expected);
    assert_eq!(error.unwrap().first().message, "the script has run out");
}

#[test]
fn a_huge_length_is_an_error_and_no_allocation() {
    let (records, error) =
        play(vec![Line::Data(segment(0, RECORDS, b"\xff\xff\xff\xff\xff\xff\xff\x7fshort"))]);
    assert!(records.is_empty());
    assert_eq!(error.unwrap().first().message, "a record is cut off");
}

#[test]
fn a_stream_that_ends_inside_a_record_is_an_error() {
    let [first, _] = buffers();
    let (_, error) =
        play(vec![Line::Data(first), Line::Data(segment(0, MARK, &[0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0]))]);
    assert_eq!(error.unwrap().first().message, "a round or a stream ended in the middle of a record");
}

#[test]
fn damaged_buffers_and_control_messages_never_panic() {
    let flips = prop::collection::vec((0..2_usize, any::<prop::sample::Index>(), any::<u8>()), 1..4);
    let damage = (
        flips,
        prop::option::weighted(0.2, any::<prop::sample::Index>()),
        prop::option::weighted(0.2, any::<Vec<u8>>()),
    );
    let outcome = cases(5000).run(&damage, |(flips, cut, control)| {
        let mut buffers = buffers();
        for (buffer, at, byte) in flips {
            *at.get_mut(&mut buffers[buffer]) = byte;
        }
        cut.inspect(|cut| buffers[0].truncate(cut.index(buffers[0].len())));
        let (_, error) =
            play(control.map(Line::Control).into_iter().chain(buffers.map(Line::Data)).collect());
        prop_assert!(error.is_none_or(|error| error.first().kind != ErrorKind::Panic));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_session_runs_a_job_with_no_closure() {
    let start = || rankflow::start_over(rankflow_tests::script::alone(), rankflow::Settings::new()).unwrap();
    let session = start();
    let gathered = session.net().allgather(7_u8);
    assert_eq!(session.finish(gathered).unwrap(), [7]);
    let error = start().finish::<()>(Err(rankflow::Error::msg("out of luck"))).unwrap_err();
    assert_eq!(error.first().message, "out of luck");
}

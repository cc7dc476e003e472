//! Feeds a real rank any buffers and control messages. It may fail, but must not panic, hang or
//! take much memory.
//!
//! ```sh
//! cargo fuzz run --sanitizer none peer -- -max_total_time=600 -timeout=10 -malloc_limit_mb=64
//! ```
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use rankflow_tests::script::{Line, play, segment};

/// Few random bytes are a valid header, so most buffers are made of segments that have one.
#[derive(Arbitrary, Debug)]
enum Input {
    Control(Vec<u8>),
    Bytes(Vec<u8>),
    Segments(Vec<Segment>),
}

#[derive(Arbitrary, Debug)]
struct Segment {
    edge: u8,
    kind: u8,
    /// Bytes of the header to replace, by their places.
    damage: Vec<(u8, u8)>,
    payload: Vec<u8>,
}

impl Segment {
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = segment((self.edge % 3).into(), (self.kind % 7 + 1).into(), &self.payload);
        self.damage.iter().for_each(|&(place, byte)| bytes[usize::from(place % 32)] = byte);
        bytes
    }
}

/// rankflow's hook, which its first job installs, would turn a panic into an error.
fn keep_the_fuzzers_panic_hook() {
    let hook = std::panic::take_hook();
    rankflow::catch_panic(|| ()).unwrap();
    std::panic::set_hook(hook);
}

fuzz_target!(init: keep_the_fuzzers_panic_hook(), |script: Vec<Input>| {
    let line = |input| match input {
        Input::Control(bytes) => Line::Control(bytes),
        Input::Bytes(bytes) => Line::Data(bytes),
        Input::Segments(segments) => Line::Data(segments.iter().flat_map(Segment::to_bytes).collect()),
    };
    if let (_, Some(error)) = play(script.into_iter().map(line).collect()) {
        assert!(!error.failures().is_empty());
        std::hint::black_box(error.to_string());
    }
});

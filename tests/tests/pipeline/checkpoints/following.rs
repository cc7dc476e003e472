//! Followed files that grow and are rotated while the job is not running.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use rankflow::files::{Content, Format, Parsed, Source, TextLines};
use rankflow::pipeline::{Form, Readable, Windows};
use rankflow::{ErrorKind, Network, Settings};
use rankflow_tests::sorted;

use super::Site;

fn text(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

fn add(path: &Path, text: &str) {
    File::options().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

fn pack(from: &Path, to: &Path) {
    let mut packed = flate2::write::GzEncoder::new(File::create(to).unwrap(), flate2::Compression::fast());
    packed
        .write_all(&fs::read(from).unwrap())
        .and_then(|()| packed.finish())
        .and_then(|_| fs::remove_file(from))
        .unwrap();
}

fn for_a_while(site: &Site, program: impl Fn(&Network) -> rankflow::Result<()> + Sync) {
    let error = site.run(Settings::new().ranks(2), program).unwrap_err();
    assert_eq!(error.first().kind, ErrorKind::Suspended, "{error}");
}

fn is_time(net: &Network) -> impl FnMut() -> bool {
    || net.now() > Duration::from_millis(300)
}

#[test]
fn no_line_is_lost_or_repeated_whatever_happens_to_a_log_between_runs() {
    for follows_the_folder in [false, true] {
        let (site, seen) = (Site { every: Duration::from_millis(50), ..Site::new() }, Mutex::new(Vec::new()));
        let [log, first, second, packed] =
            ["a.log", "a.log.1", "a.log.2", "a.log.2.gz"].map(|name| site.input().join(name));
        let expect = |numbers: Range<u64>| {
            for_a_while(&site, |net| {
                let source = Source::file(
                    TextLines::new(),
                    if follows_the_folder { site.input() } else { log.clone() },
                );
                let lines = site.pipeline(net, 2)?.follow(source);
                lines
                    .for_each(|line| seen.lock().unwrap().push(line.parse::<u64>().unwrap()))
                    .stop_when(is_time(net))
                    .run()
            });
            assert_eq!(sorted(std::mem::take(&mut *seen.lock().unwrap())), Vec::from_iter(numbers));
        };
        add(&log, &(text(0..1000) + "10"));
        expect(0..1000);
        add(&log, &("00\n".to_owned() + &text(1001..1100)));
        expect(1000..1100);
        // Renamed twice, so that one whole file has come and gone.
        add(&log, &text(1100..1200));
        fs::rename(&log, &second).unwrap();
        add(&first, &text(1200..1300));
        add(&log, &text(1300..1400));
        expect(1100..1400);
        // Packed, and copied and truncated.
        pack(&second, &packed);
        add(&log, &text(1400..1500));
        fs::rename(&first, &second).and_then(|()| fs::copy(&log, &first)).unwrap();
        fs::write(&log, text(1500..1600)).unwrap();
        expect(1400..1600);
        expect(0..0);
    }
}

#[test]
fn a_file_keeps_its_watermark_so_the_same_records_are_late() {
    let (site, seen) = (Site { every: Duration::from_millis(50), ..Site::new() }, Mutex::new(Vec::new()));
    let run = || {
        for_a_while(&site, |net| {
            let pipeline = site.pipeline(net, 2)?.idle_after(Duration::from_secs(3600));
            let times = pipeline.follow(Source::file(
                TextLines::new().parse_with(|line| Ok(Some(line.parse::<u64>()?))),
                site.input(),
            ));
            let timed =
                times.event_time(Duration::ZERO, |&time| Duration::from_secs(time)).map(|time| ((), time));
            let (closed, late) =
                timed.event_windows(Windows::tumbling(Duration::from_secs(10))?, 0, |sum, it| *sum += it);
            let both = closed.map(|(_, _, sum)| Ok(sum)).union(late.map(|(_, time)| Err(time)));
            both.for_each(|it| seen.lock().unwrap().push(it)).stop_when(is_time(net)).run()
        });
        sorted(std::mem::take(&mut *seen.lock().unwrap()))
    };
    let [ahead, behind] = ["ahead", "behind"].map(|name| site.input().join(name));
    add(&ahead, "1\n25\n");
    add(&behind, "2\n");
    assert_eq!(run(), []);
    add(&ahead, "3\n");
    add(&behind, "4\n12\n");
    assert_eq!(run(), [Ok(7), Err(3)]);
}

/// Each byte is the difference from the number before.
#[derive(Clone)]
struct Deltas(u64);

impl Format for Deltas {
    type Record<'a> = u64;
    const CONTENT: Content = Content::Binary;

    fn parse<'a>(&'a mut self, bytes: &'a [u8], _: bool) -> rankflow::Result<Parsed<u64>> {
        self.0 += u64::from(bytes[0]);
        Ok(Parsed::Record(self.0, 1))
    }
}

impl Readable for Deltas {
    type Form = u64;

    fn form<'a>(number: Self::Record<'a>) -> <u64 as Form>::Of<'a> {
        number
    }
}

#[test]
fn a_format_whose_records_depend_on_earlier_ones_sees_those_again() {
    let (site, seen) = (Site { every: Duration::from_millis(50), ..Site::new() }, Mutex::new(Vec::new()));
    for _ in 0..3 {
        add(&site.input().join("log"), "\x01\x01");
        for_a_while(&site, |net| {
            let numbers = site.pipeline(net, 2)?.follow(Source::file(Deltas(0), site.input()));
            numbers.for_each(|number| seen.lock().unwrap().push(number)).stop_when(is_time(net)).run()
        });
    }
    assert_eq!(sorted(seen.into_inner().unwrap()), [1, 2, 3, 4, 5, 6]);
}

//! A format of the user's own.

use rankflow::files::{Content, Format, Parsed, Source, Split};
use rankflow::{Network, Result};
use rankflow_tests::{on_every_transport, smallest};

use crate::scratch::{Scratch, assert_says, gzip, read_all};

/// Records of the size that the file's first byte gives.
#[derive(Clone)]
struct Blocks {
    size: usize,
    can_split: bool,
}

impl Format for Blocks {
    type Record<'a> = &'a [u8];
    const CONTENT: Content = Content::Binary;

    fn header(&mut self, bytes: &[u8], _is_last: bool) -> Result<Parsed<()>> {
        self.size = bytes[0].into();
        Ok(Parsed::Record((), 1))
    }

    fn parse<'a>(&'a mut self, bytes: &'a [u8], _is_last: bool) -> Result<Parsed<&'a [u8]>> {
        Ok(bytes.get(..self.size).map_or(Parsed::Incomplete, |record| Parsed::Record(record, self.size)))
    }

    fn split(&self) -> Split {
        if self.can_split { Split::Every(self.size) } else { Split::Never }
    }
}

#[test]
fn binary_records_after_a_header_are_read_once_each() {
    // The file starts as gzip does.
    let body: Vec<u8> = b"\x8b\x08".iter().copied().chain((2..31 * 999).map(|at| at as u8)).collect();
    let file = [&[31], &body[..]].concat();
    let scratch = Scratch::new()
        .with("plain", &file)
        .with("packed.gz", gzip(&file, 4000))
        .with("cut", &file[..100])
        .with("stuck", [0, 1]);
    let expected: Vec<_> = body.chunks(31).map(|record| format!("{record:?}")).collect();
    on_every_transport(|lab| {
        let read = |net: &Network, name, can_split| {
            let source = Source::new(Blocks { size: 0, can_split }, [scratch.shared(net)?.join(name)]);
            read_all(net, 7, &source, |record| format!("{record:?}"))
        };
        lab.run(3, |net| {
            for (name, can_split) in [("plain", true), ("plain", false), ("packed.gz", true)] {
                assert_eq!(read(net, name, can_split)?, expected);
            }
            Ok(())
        });
        for (name, cause) in
            [("cut", "cut, byte 94: the file ends in the middle"), ("stuck", "took no bytes")]
        {
            lab.fails_with(
                smallest(),
                3,
                |net| read(net, name, true).map(drop),
                |error| assert_says(error, cause),
            );
        }
    });
}

//! Lines: every one is read once and in order, however the input is stored and divided.

use rankflow::files::{Lines, Source, TextLines};
use rankflow::{ErrorKind, Network, Settings, Step, allgather};
use rankflow_tests::{on_every_transport, smallest};

use crate::scratch::{Scratch, assert_says, escaped, gzip, read_all, utf_16};

fn plain_lines(bytes: &[u8]) -> Vec<String> {
    let lines = bytes.split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| escaped(line.strip_suffix(b"\n").unwrap_or(line))).collect()
}

#[test]
fn raw_lines_are_exact_wherever_the_cuts_fall() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |size| (0..size).map(|_| b"ab\n\n\r\0\xff "[random.usize(..8)]).collect::<Vec<u8>>();
    let long = [noise(100), vec![b'x'; 300_000], noise(100), vec![b'y'; 20_000]].concat();
    let files =
        [b"\xef\xbb\xbfmark\r\n".to_vec(), noise(1), Vec::new(), b"\n".to_vec(), noise(40), noise(9), long];
    let scratch =
        (files.iter().enumerate()).fold(Scratch::new(), |all, (at, file)| all.with(&at.to_string(), file));
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let folder = scratch.shared(net)?;
            // With 70 tasks, the short files are cut at every byte.
            for (count, tasks) in [(6, 1), (6, 2), (6, 7), (6, 70), (7, 5), (0, 3)] {
                let source = Source::new(Lines, (0..count).map(|at| folder.join(at.to_string())));
                let expected: Vec<_> = files[..count].iter().flat_map(|file| plain_lines(file)).collect();
                assert_eq!(read_all(net, tasks, &source, escaped)?, expected);
            }
            Ok(())
        });
    });
}

#[test]
fn text_as_people_save_it_gives_the_same_lines() {
    let clean = "één\n two \nthree 𝄞\n";
    let saved = [
        clean.into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.trim_end().into(),
        format!("\n \n{}\t", clean.replace('\n', "\n\r\n")).into(),
        utf_16(&clean.replace('\n', "\r\n"), u16::to_le_bytes),
        utf_16(clean, u16::to_be_bytes),
        gzip(format!("\u{feff}{clean}"), 2),
        gzip(utf_16(clean, u16::to_le_bytes), 1),
    ];
    let scratch = (saved.iter().enumerate())
        .fold(Scratch::new(), |all, (at, file)| all.with(&format!("saved/{at}"), file))
        .with("blank", "a\r\n\r\n\rb\n\n");
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let folder = scratch.shared(net)?;
            let source = Source::new(TextLines::new(), [folder.join("saved")]);
            for tasks in [1, 4] {
                assert_eq!(
                    read_all(net, tasks, &source, str::to_owned)?,
                    ["één", " two ", "three 𝄞"].repeat(10)
                );
            }
            let source = Source::new(TextLines::new().keep_blank(), [folder.join("blank")]);
            assert_eq!(read_all(net, 9, &source, str::to_owned)?, ["a", "", "", "b", ""]);
            Ok(())
        });
    });
}

#[test]
fn packed_files_go_whole_to_different_tasks_and_plain_ones_are_shared() {
    let text = "line\n".repeat(6000);
    let packed = gzip(&text, 7001);
    let scratch = Scratch::new()
        .with("plain", &text)
        .with("packed/a.gz", &packed)
        .with("packed/deeper/b", &packed)
        .with("packed/.hidden", "no\n")
        .with("packed/z.gz", &packed);
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (folder, plan) = (scratch.shared(net)?, net.plan(3)?);
            for (name, is_uneven, each) in [
                ("plain", false, 1999..=2001),
                ("packed", false, 6000..=6000),
                ("packed/a.gz", true, 0..=6000),
            ] {
                let input = Source::new(Lines, [folder.join(name)]).open(net, &plan)?;
                assert_eq!(input.needs_spreading(), is_uneven);
                let mut count = 0;
                input.for_each(|_, line| {
                    count += u32::from(line == b"line");
                    Ok(())
                })?;
                assert!(
                    allgather(net, &plan, plan.local().zip([count]))?
                        .iter()
                        .all(|count| each.contains(count))
                );
            }
            let verbatim = Source::new(Lines, [folder.join("packed/a.gz")]).verbatim();
            assert_eq!(read_all(net, 3, &verbatim, escaped)?, plain_lines(&packed));
            Ok(())
        });
    });
}

#[test]
fn a_bad_file_is_an_error_with_its_name_line_and_cause() {
    let bad = ["good\r\n\nfine\r".repeat(3000).as_bytes(), b"caf\xe9\nlast\n"].concat();
    let packed = gzip("line\n".repeat(1000), 5000);
    let scratch = Scratch::new()
        .with("latin.txt", &bad)
        .with("latin.gz", gzip(&bad, 9000))
        .with("cut.gz", &packed[..packed.len() - 9])
        .with("wide.txt", &utf_16("no mark", u16::to_le_bytes)[2..])
        .with("long.txt", format!("short\n{}\n", "x".repeat(1001)));
    on_every_transport(|lab| {
        for (name, expected) in [
            ("latin.txt", "latin.txt, line 9001: the byte 0xE9 is not UTF-8"),
            ("latin.gz", "latin.gz, line 9001: the byte 0xE9 is not UTF-8"),
            ("cut.gz", "cut.gz: "),
            ("wide.txt", "wide.txt, line 1: it starts with a zero byte"),
            ("long.txt", "long.txt, line 2: a record is longer than 1000 bytes"),
            ("missing", "missing: No such file"),
        ] {
            let read = |net: &Network| {
                let source =
                    Source::new(TextLines::new(), [scratch.shared(net)?.join(name)]).max_record(1000);
                read_all(net, 3, &source, str::to_owned).map(drop)
            };
            lab.fails_with(smallest(), 3, read, |error| assert_says(error, expected));
        }
    });
}

#[test]
fn ranks_that_see_different_files_are_told_before_any_reads() {
    let scratch = Scratch::new().with("a", "1\n").with("b", "2\n");
    on_every_transport(|lab| {
        let open = |net: &Network| {
            let folder = scratch.shared(net)?;
            let names = if net.rank().index() == 2 { &["a"][..] } else { &["a", "b"] };
            let _input =
                Source::new(Lines, names.iter().map(|name| folder.join(name))).open(net, &net.plan(3)?)?;
            panic!("rank {} went on", net.rank());
        };
        lab.fails_with(Settings::new(), 3, open, |error| {
            assert!(error.failures().iter().all(|failure| failure.kind == ErrorKind::Mismatch));
            assert_says(error, "rank 2 sees no more files where rank 0 sees ");
            assert_says(error, "b with 2 bytes");
        });
    });
}

#[test]
fn a_reader_that_is_stopped_goes_on_with_the_next_record() {
    let text: String = (0..3000).map(|line| format!("{line}\n")).collect();
    let scratch = Scratch::new().with("a", &text).with("b.gz", gzip(text.trim_end(), 999));
    let outcome = rankflow::try_run(smallest().ranks(1), |net| {
        let input = Source::new(Lines, [scratch.own()]).open(net, &net.plan(1)?)?;
        let (mut reader, mut lines, mut step) =
            (input.into_iter().next().unwrap(), Vec::new(), Step::Working);
        while step != Step::Done {
            let before = lines.len();
            step = reader.read_while(|line| {
                lines.push(escaped(line));
                Ok(lines.len() % 7 != 0)
            })?;
            assert!(lines.len() - before <= 7);
        }
        Ok(lines)
    });
    assert_eq!(outcome.unwrap(), [plain_lines(text.repeat(2).as_bytes())]);
}

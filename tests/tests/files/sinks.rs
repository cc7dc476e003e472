//! Output is whole and in order, or it is not there at all.

use std::borrow::Borrow;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rankflow::files::{Csv, CsvRows, JsonLines, Lines, OutputFormat, Sink, Source, TextLines};
use rankflow::{Error, Network, Result, Settings, barrier, try_run};
use rankflow_tests::{on_every_transport, placed, smallest};

use crate::scratch::{Scratch, assert_says, names_in, read_all};
use crate::tables::{Sale, awkward_rows, show_row, show_sale};

/// Writes each task's records.
pub(crate) fn write<F: OutputFormat, T: Borrow<F::Item>>(
    net: &Network,
    sink: Sink<F>,
    by_task: &[&[T]],
) -> Result<()> {
    let (output, writers) = sink.open(net, &*placed(net, by_task.len(), 2)?)?;
    for mut writer in writers {
        by_task[writer.task().index()].iter().try_for_each(|record| writer.write(record.borrow()))?;
        writer.finish()?;
    }
    output.commit()
}

pub(crate) fn content(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn one_file_holds_the_tasks_in_order_and_parts_hold_one_each() {
    let scratch = Scratch::new();
    let lines: Vec<_> = (0..60_000).map(|line| line.to_string()).collect();
    let by_task = [&lines[..7], &[], &lines[7..40_000], &lines[40_000..], &[]];
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let folder = scratch.shared(net)?;
            let (file, parts) = (folder.join("file"), folder.join("parts"));
            write(net, Sink::file(TextLines::new(), &file).overwrite(true), &by_task)?;
            assert_eq!(content(&file), lines.join("\n") + "\n");
            write(net, Sink::file(TextLines::new(), &file).overwrite(true), &[&lines[..0]; 2])?;
            assert_eq!(content(&file), "");

            for tasks in [5, 3] {
                write(net, Sink::parts(TextLines::new(), &parts).overwrite(true), &by_task[..tasks])?;
                let expected: Vec<_> = (0..tasks).map(|task| format!("part-0000{task}.txt")).collect();
                assert_eq!(names_in(&parts), expected);
                assert!(
                    expected
                        .iter()
                        .zip(by_task)
                        .all(|(name, lines)| content(parts.join(name)).lines().eq(lines))
                );
            }
            assert_eq!(names_in(&folder), ["file", "parts"]);
            Ok(())
        });
    });
}

#[test]
fn tables_have_one_header_a_file_and_read_back_the_same() {
    let scratch = Scratch::new();
    let sales = || [("a,\n\"b\"", 0.1 + 0.2, None), ("", -1e-7, Some(2))].map(sale);
    let rows = awkward_rows(9, 500);
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (folder, records) = (scratch.shared(net)?, sales());
            let [file, parts] = ["file", "parts"].map(|name| folder.join(name));
            let by_task = [&[], &records[..1], &[], &records[1..]];
            write(net, Sink::file(Csv::<Sale>::new(), &file).overwrite(true), &by_task)?;
            let header = "item,unit_price,count\n";
            assert_eq!(
                content(&file),
                format!("{header}\"a,\n\"\"b\"\"\",0.30000000000000004,\n\"\",-1e-7,2\n")
            );
            write(net, Sink::parts(Csv::<Sale>::new().delimiter(b';'), &parts).overwrite(true), &by_task)?;
            assert_eq!(content(parts.join("part-00002.csv")), header.replace(',', ";"));
            assert_eq!(
                read_all(net, 2, &Source::new(Csv::<Sale>::new(), [&parts]), show_sale)?,
                sales().map(show_sale)
            );

            write(net, Sink::file(JsonLines::<Sale>::new(), &file).overwrite(true), &by_task)?;
            assert_eq!(
                read_all(net, 2, &Source::new(JsonLines::new(), [&file]), show_sale)?,
                sales().map(show_sale)
            );

            let format = Csv::<[String]>::new().columns(["a", "b", "c"]).for_spreadsheets(false);
            let sink = Sink::file(format, &file).overwrite(true);
            write(net, sink.clone(), &[&rows[..0]; 2])?;
            assert_eq!(content(&file), "a,b,c\n");
            write(net, sink, &[&rows[..200], &rows[200..]])?;
            let ours = read_all(net, 4, &Source::new(CsvRows::new(), [&file]), show_row)?;
            assert!(ours.into_iter().eq(rows.iter().map(|row| format!("{row:?}"))));
            let theirs = csv::Reader::from_path(&file)?.into_deserialize::<[String; 3]>();
            assert_eq!(theirs.collect::<csv::Result<Vec<_>>>()?, rows);
            Ok(())
        });
    });
}

fn sale((item, unit_price, count): (&str, f64, Option<u32>)) -> Sale {
    Sale { item: item.to_owned(), unit_price, count }
}

#[test]
fn a_taken_name_is_refused_before_any_rank_starts_its_work() {
    let scratch =
        Scratch::new().with("file", "old").with("parts/part-00000.txt", "old").with("mine/notes", "old");
    on_every_transport(|lab| {
        for (name, is_parts, overwrite, expected) in [
            ("file", false, false, "file: it already exists"),
            ("parts", true, false, "parts: it already exists"),
            ("mine", true, true, "mine: it holds notes"),
            ("mine", false, true, "mine: it exists, and is not a regular file"),
            ("file", true, true, "file: it exists, and is not a folder"),
            ("no/file", false, false, "no/file: there is no folder"),
        ] {
            let open = |net: &Network| {
                let path = scratch.shared(net)?.join(name);
                let sink = if is_parts { Sink::parts(Lines, path) } else { Sink::file(Lines, path) };
                let _opened = sink.overwrite(overwrite).open(net, &net.plan(2)?)?;
                panic!("rank {} went on", net.rank());
            };
            lab.fails_with(Settings::new(), 2, open, |error| {
                assert_says(error, expected);
                assert!(!error.to_string().contains("went on"));
            });
        }
        let apart = |net: &Network| {
            let folder = scratch.shared(net)?.join(if net.is_root() { "." } else { "mine" });
            Sink::file(Lines, folder.join("new")).open(net, &net.plan(2)?).map(drop)
        };
        lab.fails(2, apart, |error| assert_says(error, "is another folder on rank 1"));
        assert_eq!(names_in(scratch.own()), ["file", "mine", "parts"]);
    });
}

#[test]
fn a_failure_on_any_rank_leaves_the_old_output_and_nothing_else() {
    let scratch = Scratch::new().with("file", "old").with("parts/part-00000.txt", "old");
    on_every_transport(|lab| {
        for (culprit, step, expected) in
            [(2, 0, "task 2 did not finish"), (0, 1, "gave up"), (1, 2, "gave up")]
        {
            let job = |net: &Network| {
                let (folder, plan) = (scratch.shared(net)?, net.plan(3)?);
                let fails_at = |now| net.rank().index() == culprit && now == step;
                let check = |now| if fails_at(now) { Err(Error::msg("gave up")) } else { Ok(()) };
                let mut outputs = Vec::new();
                for sink in [Sink::file(Lines, folder.join("file")), Sink::parts(Lines, folder.join("parts"))]
                {
                    let (output, mut writers) = sink.overwrite(true).open(net, &plan)?;
                    writers[0].write(&[b'x'; 200_000])?;
                    writers.pop().filter(|_| !fails_at(0)).map(|writer| writer.finish()).transpose()?;
                    outputs.push(output);
                }
                check(1)?;
                let staged: Vec<_> =
                    outputs.into_iter().map(|output| output.stage()).collect::<Result<_>>()?;
                check(2)?;
                staged.into_iter().try_for_each(|staged| staged.publish())
            };
            lab.fails_with(smallest(), 3, job, |error| assert_says(error, expected));
            assert_eq!(names_in(scratch.own()), ["file", "parts"]);
            assert_eq!(
                ["file", "parts/part-00000.txt"].map(|name| content(scratch.own().join(name))),
                ["old"; 2]
            );
        }
    });
}

#[test]
fn a_name_taken_during_the_work_is_not_replaced() {
    let scratch = Scratch::new();
    let path = scratch.own().join("file");
    let outcome = try_run(Settings::new().ranks(2), |net| {
        let (output, writers) = Sink::file(Lines, &path).open(net, &net.plan(2)?)?;
        fs::write(&path, "theirs")?;
        barrier(net)?;
        writers.into_iter().try_for_each(|writer| writer.finish())?;
        output.commit()
    });
    assert_says(&outcome.unwrap_err(), "already exists");
    assert_eq!((content(path), names_in(scratch.own())), ("theirs".to_owned(), vec!["file".to_owned()]));
}

#[test]
fn output_has_the_usual_permissions_and_a_replaced_file_keeps_its_own_and_its_link() {
    let scratch = Scratch::new().with("secret", "old").with("usual", "");
    let [secret, link, usual, new] = ["secret", "link", "usual", "new"].map(|name| scratch.own().join(name));
    fs::set_permissions(&secret, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&secret, &link).unwrap();
    for path in [&link, &new] {
        let job = |net: &Network| write(net, Sink::file(TextLines::new(), path).overwrite(true), &[&["new"]]);
        try_run(Settings::new().ranks(2), job).unwrap();
    }
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert!(link.is_symlink());
    assert_eq!((content(&secret).as_str(), mode(&secret), mode(&new)), ("new\n", 0o600, mode(&usual)));
}

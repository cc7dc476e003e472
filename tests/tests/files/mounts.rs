//! Output onto file systems that the tests mount, as a container's volumes are.

use std::fs;
use std::path::Path;
use std::process::Command;

use rankflow::files::{Lines, Sink, Source, TextLines};
use rankflow::{Network, Settings, try_run};

use crate::scratch::{Scratch, assert_says, names_in, read_all};
use crate::sinks::write;

/// Runs the test again in a mount namespace of its own, where `test` gets a scratch folder.
fn with_own_mounts(test: impl FnOnce(&Path)) {
    const FOLDER: &str = "RANKFLOW_TEST_MOUNTS";
    if let Some(folder) = std::env::var_os(FOLDER) {
        return test(folder.as_ref());
    }
    let (scratch, thread) = (Scratch::new(), std::thread::current());
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount"])
        .arg(std::env::current_exe().unwrap())
        .args([thread.name().unwrap(), "--exact"])
        .env(FOLDER, scratch.own())
        .output()
        .expect("install unshare");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(report.contains("1 passed"), "it failed, or this user may not make namespaces:\n{report}");
}

fn mount(options: &[&str], what: impl AsRef<Path>, at: &Path) {
    assert!(Command::new("mount").args(options).args([what.as_ref(), at]).status().unwrap().success());
}

#[test]
fn parts_go_into_a_folder_that_is_a_mount_point() {
    with_own_mounts(|folder| {
        let [volume, bound, behind] = ["volume", "bound", "behind"].map(|name| folder.join(name));
        [&volume, &bound, &behind].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        mount(&["-t", "tmpfs"], "volume", &volume);
        mount(&["--bind"], &behind, &bound);
        for out in [volume, bound] {
            fs::create_dir(out.join("lost+found")).unwrap();
            let run = |overwrite, by_task: &[&[&str]]| {
                let job = |net: &Network| {
                    write(net, Sink::parts(TextLines::new(), &out).overwrite(overwrite), by_task)?;
                    read_all(net, 2, &Source::file(TextLines::new(), &out), str::to_owned)
                };
                try_run(Settings::new().ranks(2), job).map(|mut all| all.remove(0))
            };
            assert_eq!(run(false, &[&["a"], &["b"], &["c"]]).unwrap(), ["a", "b", "c"]);
            assert_says(&run(false, &[&["d"]]).unwrap_err(), "it already exists");
            assert_says(&run(true, &[&["d"], &["\n"]]).unwrap_err(), "has a line end");
            assert_eq!(names_in(&out).len(), 4);
            assert_eq!(run(true, &[&["d"]]).unwrap(), ["d"]);
            assert_eq!(names_in(&out), ["lost+found", "part-00000.txt"]);

            // As a job leaves it that is killed between two renames.
            fs::write(out.join(".rankflow-unfinished"), "").unwrap();
            let read = |net: &Network| Source::file(Lines, &out).open(net, &net.plan(1)?).map(drop);
            assert_says(&try_run(Settings::new().ranks(1), read).unwrap_err(), "was killed while it did");
            assert_eq!(run(true, &[&["e"]]).unwrap(), ["e"]);
        }
    });
}

#[test]
fn a_file_that_is_a_mount_point_is_refused_before_the_work() {
    with_own_mounts(|folder| {
        let [file, behind] = ["file", "behind"].map(|name| folder.join(name));
        [&file, &behind].iter().for_each(|file| fs::write(file, "old").unwrap());
        mount(&["--bind"], &behind, &file);
        let open =
            |net: &Network| Sink::file(Lines, &file).overwrite(true).open(net, &net.plan(1)?).map(drop);
        assert_says(&try_run(Settings::new().ranks(1), open).unwrap_err(), "it is a mount point");
    });
}

#[test]
fn an_ignored_full_disk_fails_the_commit_even_if_there_is_room_again() {
    with_own_mounts(|folder| {
        mount(&["-t", "tmpfs", "-o", "size=1m"], "small", folder);
        fs::write(folder.join("ballast"), vec![0; 900 << 10]).unwrap();
        let outcome = try_run(Settings::new().ranks(1), |net| {
            let (output, mut writers) = Sink::file(Lines, folder.join("out")).open(net, &net.plan(1)?)?;
            assert_says(&writers[0].write(&[b'x'; 200_000]).unwrap_err(), "No space left");
            fs::remove_file(folder.join("ballast"))?;
            writers.remove(0).finish()?;
            output.commit()
        });
        assert_says(&outcome.unwrap_err(), "an earlier write failed: No space left");
        assert_eq!(names_in(folder), [""; 0]);
    });
}

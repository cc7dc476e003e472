//! Output on a disk that reports its faults late, or not at all.

use std::fs;

use rankflow_tests::{Launch, example};

use crate::assert_fails;
use crate::processes::bad_disk;

#[test]
fn a_failed_sync_or_close_or_a_short_file_leaves_the_old_output() {
    let (tools, disk) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (library, input) = (bad_disk(tools.path()), tools.path().join("input"));
    fs::write(&input, String::from_iter((0..1000).map(|line| format!("{line}\n")))).unwrap();
    let disk = disk.path().canonicalize().unwrap();
    fs::write(disk.join("out"), "old").unwrap();

    for ranks in [1, 3] {
        for (call, expected) in
            [("sync", "os error"), ("close", "os error"), ("size", "the file system has 1;")]
        {
            let mut sort = Launch::Threads(ranks).command(example("sort"));
            sort.arg(&input).args(["--overwrite", "--output", "out"]).current_dir(&disk);
            let output = sort
                .env("LD_PRELOAD", &library)
                .env("BAD_DISK", &disk)
                .env("BAD_CALL", call)
                .output()
                .unwrap();
            assert_fails(&output, "cannot write out: ");
            assert_fails(&output, expected);
            assert_eq!(fs::read_to_string(disk.join("out")).unwrap(), "old");
            assert_eq!(fs::read_dir(&disk).unwrap().count(), 1);
        }
    }
}

//! Programs that run while the test goes on.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

#[track_caller]
pub(crate) fn wait_for(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "it did not happen");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// It is killed if the test fails.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub(crate) fn id(&self) -> String {
        self.0.id().to_string()
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.0.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn status(mut self) -> ExitStatus {
        wait_for(|| self.has_ended());
        self.0.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// Whether the process was there.
pub(crate) fn try_signal(name: &str, process: &str) -> bool {
    Command::new("sh").args(["-c", "kill -s $0 $1", name, process]).status().unwrap().success()
}

/// Builds `bad_disk.c` in `folder`, to be preloaded.
pub(crate) fn bad_disk(folder: &Path) -> PathBuf {
    let (source, library) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/examples/bad_disk.c"), folder.join("bad_disk.so"));
    assert!(
        Command::new("cc").args(["-shared", "-fPIC", source, "-o"]).arg(&library).status().unwrap().success()
    );
    library
}

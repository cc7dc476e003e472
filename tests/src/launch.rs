//! Starting programs as a user would, with a time limit.

use std::ffi::OsStr;
use std::path::PathBuf;

use assert_cmd::Command;

/// Seconds.
pub(crate) const TIME_LIMIT: u64 = 240;
/// The launcher, unless `RANKFLOW_TEST_LAUNCHER` names another. It keeps to loopback.
pub const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none \
    --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader";

/// How to start a program.
#[derive(Clone, Copy, Debug)]
pub enum Launch {
    /// On this many threads.
    Threads(usize),
    /// On this many simulated ranks.
    Sim(usize),
    /// Under `mpirun`, with this many ranks.
    Mpi(usize),
}

impl Launch {
    /// Each transport, with `ranks` ranks.
    pub fn all(ranks: usize) -> [Self; 3] {
        [Self::Threads(ranks), Self::Sim(ranks), Self::Mpi(ranks)]
    }

    /// The command that starts `program` this way.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let (transport, ranks) = match self {
            Self::Mpi(ranks) => return mpirun(ranks, program),
            Self::Threads(ranks) => ("threads", ranks),
            Self::Sim(ranks) => ("sim", ranks),
        };
        let mut command = limited();
        command.arg(program).env("RANKFLOW_TRANSPORT", transport).env("RANKFLOW_RANKS", ranks.to_string());
        command
    }
}

/// Unlike a kill, the signal of `timeout` lets a launcher end its ranks.
fn limited() -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", &TIME_LIMIT.to_string()]).env_remove("RUST_BACKTRACE");
    command
}

/// The command that starts `ranks` MPI ranks of `program`.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let launcher = std::env::var("RANKFLOW_TEST_LAUNCHER").unwrap_or_else(|_| OPEN_MPI.to_owned());
    let mut command = limited();
    command.args(launcher.split_whitespace()).args(["-n", &ranks.to_string()]).arg(program);
    command
}

/// Whether the first two ranks of [`mpirun`] share a host.
pub fn is_on_one_host() -> bool {
    !std::env::var("RANKFLOW_TEST_LAUNCHER").is_ok_and(|launcher| launcher.contains("--host"))
}

/// The path of an example, which `cargo test` builds unless it is told to run only some tests.
pub fn example(name: &str) -> PathBuf {
    let path = std::env::current_exe().unwrap().with_file_name(format!("../examples/{name}"));
    assert!(path.exists(), "build the examples first: cargo build --examples");
    path
}

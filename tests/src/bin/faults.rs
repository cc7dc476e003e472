//! A program with a planted fault, for the tests that watch a whole process.

use std::process::ExitCode;
use std::time::Duration;

use rankflow::files::{Source, TextLines};
use rankflow::{Error, Network, Rank, Result, Settings, Step, barrier};

const WAIT: Duration = Duration::from_secs(5);

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    env_logger::Builder::new().filter_level(log::LevelFilter::Warn).init();
    let program = |net: &Network| {
        barrier(net)?;
        let rank = net.rank().to_string();
        match (&*args[0], &*rank) {
            ("panic" | "busy", "1") => net.sleep(Duration::from_millis(200)).map(|()| panic!("planted"))?,
            ("busy", rank) if rank == args[1] => rankflow::sim::work(Duration::from_secs(3600)),
            ("kill" | "kill-beside-busy" | "kill-as-value", "1") => std::process::abort(),
            ("kill-beside-busy", _) => rankflow::sim::work(Duration::from_secs(3600)),
            ("silent", rank) if args[1].contains(rank) => rankflow::sim::work(Duration::from_secs(100)),
            ("lines", _) => {
                (0..1000).try_for_each(|line| {
                    net.println(format_args!("{rank} {line} {}", "x".repeat(line * 37 % 9000)))
                })?;
            }
            ("last-words", "2") => {
                net.sleep(Duration::from_millis(200))?;
                return net.println("last words").and(Err(Error::msg("planted")));
            }
            ("last-words", rank) if rank == args[1] => rankflow::sim::work(Duration::from_secs(3600)),
            ("flood", "0") => rankflow::sim::work(Duration::from_secs(2)),
            ("flood", _) => flood(net)?,
            ("leak", _) => std::mem::forget(net.clone()),
            ("stdin", _) => sum_stdin_late(net)?,
            ("stdin-in-group", _) => net.select([Rank::new(1)])?.iter().try_for_each(sum_stdin)?,
            ("transport", _) => println!("{}", net.transport()),
            ("census", "0") => println!("{} ranks on {}", net.ranks(), net.transport()),
            ("parent", _) => start_child(net)?,
            ("print", "0") => (0..1_000_000).for_each(|line| println!("{line}")),
            ("idle", _) => return idle(net),
            _ => {}
        }
        barrier(net)
    };
    if args[0] == "kill-as-value" {
        eprintln!("{}", rankflow::try_run(Settings::new(), program).unwrap_err());
        return ExitCode::FAILURE;
    }
    let status = rankflow::run(program);
    if args[0] == "leak" && std::env::var("OMPI_COMM_WORLD_RANK").is_ok_and(|rank| rank == "0") {
        std::thread::sleep(Duration::from_secs(1));
    }
    if status == ExitCode::SUCCESS {
        println!("finished");
    }
    status
}

/// Prints 100 MB from inside the pump, and then this process's peak of memory.
fn flood(net: &Network) -> Result<()> {
    let own = net.clone();
    net.spawn(move || (0..100_000).try_for_each(|_| own.println("x".repeat(1000))).map(|()| Step::Done));
    net.progress()?;
    net.println(std::fs::read_to_string("/proc/self/status")?)
}

fn sum_stdin_late(net: &Network) -> Result<()> {
    std::fs::write("started", "")?;
    net.wait_until(|| std::path::Path::new("sent").exists())?;
    sum_stdin(net)
}

fn sum_stdin(net: &Network) -> Result<()> {
    let (input, mut sum) = (Source::stdin(TextLines::new()).open(net, net.plan(1)?)?, 0);
    input.for_each(|_, line| Ok(line.parse().map(|number: u64| sum += number)?))?;
    if net.is_root() { net.println(format_args!("sum {sum}")) } else { Ok(()) }
}

fn start_child(net: &Network) -> Result<()> {
    if net.is_root() {
        println!("{} ranks on {}", net.ranks(), net.transport());
    }
    let mut child = std::process::Command::new("sh");
    child.args(["-c", r#""$0" census; true"#]).arg(std::env::current_exe()?).env("RANKFLOW_RANKS", "3");
    Ok(child.status().map(drop)?)
}

/// Prints the share of a core that rank 0 uses while it waits for rank 1.
fn idle(net: &Network) -> Result<()> {
    let on_core = || -> Result<f64> {
        let statistics = std::fs::read_to_string("/proc/thread-self/stat")?;
        let ticks = statistics.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    };
    if !net.is_root() {
        std::thread::sleep(WAIT);
        return barrier(net);
    }
    let before = on_core()?;
    barrier(net)?;
    println!("{}", (on_core()? - before) / WAIT.as_secs_f64());
    Ok(())
}

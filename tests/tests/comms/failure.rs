//! A job that fails ends on every rank, and says where and why.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rankflow::codec::Codec;
use rankflow::sim::{Simulation, work};
use rankflow::{
    Batch, Channel, Error, ErrorKind, JobError, LoadBalance, Network, Partition, Rank, Receiver, Record,
    Reduce, Result, Settings, TaskId, barrier,
};
use rankflow_tests::on_every_transport;

const CULPRIT: Rank = Rank::new(1);

/// Asserts that only the culprit failed, for this cause.
#[track_caller]
fn blames(kind: ErrorKind, cause: &'static str) -> impl Fn(&JobError) {
    move |error| {
        let [failure] = error.failures() else { panic!("one failure is expected:\n{error}") };
        assert!(
            failure.rank == CULPRIT && failure.kind == kind && failure.message.contains(cause),
            "{error}"
        );
        assert!(!failure.host.is_empty() && error.to_string().contains(&failure.host));
    }
}

/// Sends for ever from every rank, unless `step` stops it.
fn endless<T: Record>(net: &Network, record: T, step: fn(TaskId) -> Result<()>) -> Result<()> {
    let plan = net.plan(net.ranks())?;
    let mut balance =
        LoadBalance::<T>::between(net, &plan, &plan).named("endless").for_each(move |task, _| step(task))?;
    loop {
        balance.send(TaskId::new(net.rank().index()), rankflow::codec::item(&record))?;
    }
}

#[test]
fn a_panic_an_error_or_an_early_return_names_its_rank() {
    on_every_transport(|lab| {
        let with = |fault: fn() -> Result<()>| {
            move |net: &Network| {
                if net.rank() == CULPRIT { fault() } else { endless(net, [0_u8; 100], |_| Ok(())) }
            }
        };
        lab.fails(3, with(|| panic!("out of {}", "luck")), |error| {
            blames(ErrorKind::Panic, "out of luck")(error);
            assert!(error.first().message.starts_with(concat!("panicked at ", file!(), ":")));
        });
        lab.fails(3, with(|| Ok("x".parse::<u8>().map(drop)?)), blames(ErrorKind::Program, "invalid digit"));
        lab.fails(3, with(|| Ok(())), blames(ErrorKind::Unfinished, "returned without opening operation 0"));
    });
}

#[test]
fn a_failure_in_a_receiver_names_its_operation() {
    on_every_transport(|lab| {
        let fails = |task: TaskId| if task.index() == 1 { Err(Error::msg("bad batch")) } else { Ok(()) };
        let panics = |task: TaskId| if task.index() == 1 { panic!("bad batch") } else { Ok(()) };
        for (kind, step) in [(ErrorKind::Program, fails as fn(_) -> _), (ErrorKind::Panic, panics)] {
            lab.fails(
                3,
                |net| endless(net, [0_u8; 100], step),
                |error| {
                    blames(kind, "bad batch")(error);
                    assert!(
                        error
                            .to_string()
                            .contains(concat!("operation: `endless`, the load_balance opened at ", file!()))
                    );
                },
            );
        }
    });
}

/// Panics when a true one is encoded.
#[derive(Record)]
#[record(codec = Fuse)]
struct Bomb(bool);

struct Fuse;

impl Codec<Bomb> for Fuse {
    type Item = Bomb;
    type View<'a> = ();

    fn item(value: &Bomb) -> &Bomb {
        value
    }

    fn size(_: &Bomb) -> Result<usize> {
        Ok(1)
    }

    fn encode(item: &Bomb, _: &mut [u8]) -> Result<()> {
        assert!(!item.0, "the codec blew up");
        Ok(())
    }

    fn view(_: &[u8]) -> Result<()> {
        Ok(())
    }

    fn own((): ()) -> Bomb {
        Bomb(false)
    }
}

#[test]
fn a_panic_in_a_codec_names_its_rank() {
    on_every_transport(|lab| {
        lab.fails(
            3,
            |net| endless(net, Bomb(net.rank() == CULPRIT), |_| Ok(())),
            blames(ErrorKind::Panic, "the codec blew up"),
        );
    });
}

#[test]
fn a_caught_panic_in_a_codec_loses_no_other_record() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (sources, targets) = net.plan(2)?.split_at(1);
            let mut balance = LoadBalance::<Bomb>::between(net, &sources, &targets).collect()?;
            for source in sources.local().flat_map(|source| [source; 3]) {
                balance.send_all(source, (0..100).map(|_| Bomb(false)))?;
                assert!(catch_unwind(AssertUnwindSafe(|| balance.send(source, &Bomb(true)))).is_err());
            }
            assert!(balance.finish()?.iter().all(|(_, got)| got.len() == 300));

            let channel = Channel::<Bomb>::open(net)?;
            assert!(catch_unwind(AssertUnwindSafe(|| channel.send(CULPRIT, &Bomb(true)))).is_err());
            channel.send(Rank::new(1 - net.rank().index()), &Bomb(false))?;
            channel.recv_any().map(drop)
        });
    });
}

#[test]
fn ranks_with_failures_of_their_own_are_listed_and_echoes_are_not() {
    on_every_transport(|lab| {
        let program = |net: &Network| {
            // Once rank 1 has passed the first barrier, all have started.
            let wait = || barrier(net).and_then(|()| barrier(net));
            match net.rank().index() {
                1 => barrier(net).and(Err(Error::msg("the first"))),
                2 => wait().or(Err(Error::msg("the second"))),
                3 => wait().map_err(|stopped| panic!("{stopped}")),
                _ => wait(),
            }
        };
        lab.fails(4, program, |error| {
            let listed: Vec<_> =
                error.failures().iter().map(|failure| (failure.rank.index(), &*failure.message)).collect();
            assert_eq!(listed, [(1, "the first"), (2, "the second")]);
        });
    });
}

#[test]
fn ranks_that_open_different_operations_see_both_sides_and_no_bytes() {
    fn open<T: Record>(net: &Network, tasks: usize, record: T) -> Result<()> {
        let (plan, own) = (net.plan(tasks)?, std::any::type_name::<T>());
        let mut partition = Partition::<T>::between(net, &plan, &plan).by(|_| 0).fold(
            |_| 0,
            move |seen, batch| {
                *seen += batch.len();
                assert!(*seen <= tasks / 2, "records of another type reached a receiver of {own}");
            },
        )?;
        partition.send_all(plan.local().next().unwrap(), [record])?;
        partition.finish().map(drop)
    }
    let shows = |sides: [&'static str; 2]| {
        move |error: &JobError| {
            let report = error.to_string();
            assert!(error.failures().iter().all(|failure| failure.kind == ErrorKind::Mismatch), "{report}");
            assert!(sides.iter().all(|side| report.matches(side).count() == 1), "{report}");
        }
    };
    on_every_transport(|lab| {
        let types = |net: &Network| if net.is_root() { open(net, 2, 1_u64) } else { open(net, 2, 1.0_f64) };
        lab.fails(
            2,
            types,
            shows([
                "rank 1 opened operation 0 as partition<f64> at",
                "rank 0 opened it as partition<u64> at",
            ]),
        );
        let tasks = |net: &Network| open(net, 2 + net.rank().index(), 1_u64);
        lab.fails(2, tasks, shows(["from tasks 0-2 on ranks 0-1", "from tasks 0-1 on ranks 0-1"]));
        let kinds = |net: &Network| match net.plan(1)? {
            plan if net.is_root() => {
                Reduce::between(net, &plan, plan.first(), f64::max)?.collect()?.finish().map(drop)
            }
            _ => open(net, 2, 1_u64),
        };
        lab.fails(2, kinds, shows(["partition<u64>", "reduce<f64>"]));
    });
}

#[test]
fn alike_operations_may_open_in_two_arms_but_not_in_swapped_order() {
    on_every_transport(|lab| {
        let prices = |net: &Network| Channel::<u32>::open(net);
        let amounts = |net: &Network| Channel::<u32>::open(net);
        lab.run(3, |net| if net.is_root() { prices(net) } else { amounts(net) }.map(drop));
        let swapped = |net: &Network| match net.is_root() {
            true => prices(net).and_then(|prices| amounts(net).and_then(|_| prices.send(CULPRIT, &1))),
            false => amounts(net).and_then(|amounts| prices(net).and_then(|_| amounts.recv_any()).map(drop)),
        };
        lab.fails(3, swapped, |error| {
            assert_eq!(error.first().kind, ErrorKind::Mismatch);
            assert_eq!(error.first().message.matches(file!()).count(), 2);
        });
    });
}

#[test]
fn a_dropped_operation_is_an_error_on_the_ranks_that_wait() {
    on_every_transport(|lab| {
        let program = |net: &Network| {
            let plan = net.plan(3)?;
            let balance = LoadBalance::<u8>::between(net, &plan, &plan).collect()?;
            if net.rank() == CULPRIT {
                drop(balance);
                return barrier(net);
            }
            let stopped = balance.finish().unwrap_err();
            assert!(stopped.kind() == ErrorKind::Stopped && stopped.to_string().contains("rank 1 failed"));
            Err(stopped)
        };
        lab.fails(3, program, blames(ErrorKind::Unfinished, "dropped unfinished"));
    });
}

#[test]
fn a_message_that_is_never_received_is_reported() {
    on_every_transport(|lab| {
        let program = |net: &Network| {
            let channel = Channel::<u8>::open_named(net, "mail")?;
            if net.is_root() { channel.send(CULPRIT, &1) } else { Ok(()) }
        };
        lab.fails(3, program, |error| {
            blames(ErrorKind::Unfinished, "a message from rank 0 was never received")(error);
            assert!(error.to_string().contains("`mail`"));
        });
    });
}

#[test]
fn a_deadlock_says_what_each_rank_waits_for_and_where() {
    on_every_transport(|lab| {
        let line = line!();
        let program = |net: &Network| {
            let channel = Channel::<u8>::open(net)?;
            match net.rank().index() {
                0 => Ok(()),
                1 => channel.send_sync(Rank::new(2), &1),
                _ => channel.recv(Rank::ROOT).map(drop),
            }
        };
        lab.fails_with(Settings::new(), 4, program, |error| {
            let report = error.to_string();
            assert_eq!((error.first().kind, error.failures().len()), (ErrorKind::Deadlock, 1));
            for wait in [
                "rank 0 waits for the other ranks, having returned".to_owned(),
                format!("rank 1 waits for rank 2 to receive its message, at {}:{}", file!(), line + 5),
                format!("ranks 2-3 wait for a message from rank 0, at {}:{}", file!(), line + 6),
            ] {
                assert!(report.contains(&wait), "{report}");
            }
        });
    });
}

/// Declines until a time.
struct NotBefore(Network, Duration);

impl Receiver<u8> for NotBefore {
    type Output = ();

    fn receive(&mut self, _: TaskId, batch: Batch<'_, u8>) -> Result<usize> {
        Ok(if self.0.now() < self.1 { 0 } else { batch.len() })
    }

    fn into_output(self) {}
}

#[test]
fn a_rank_that_computes_pumps_sleeps_or_declines_is_no_deadlock() {
    let stall = |net: &Network, way: usize, time: Duration| {
        let (plan, until) = (net.plan(2)?, net.now() + time);
        let (sources, targets) = plan.split_at(1);
        let opens = if way == 4 { until } else { Duration::ZERO };
        let mut balance =
            LoadBalance::between(net, &sources, &targets).receive(|_| Ok(NotBefore(net.clone(), opens)))?;
        sources.local().try_for_each(|source| balance.send(source, &1))?;
        while net.rank() == CULPRIT && way < 4 && net.now() < until {
            match way {
                0 => work(time),
                1 => net.progress().map(|_| work(Duration::from_millis(20)))?,
                2 => net.sleep(time)?,
                _ => net.wait_until(|| net.now() >= until)?,
            }
        }
        balance.finish().and_then(|_| barrier(net))
    };
    on_every_transport(|lab| {
        if lab.is_simulated() {
            (0..5).for_each(|way| lab.run(2, |net| stall(net, way, Duration::from_secs(15))));
        } else {
            lab.run_with(Settings::new(), 2, |net| stall(net, 4, Duration::from_millis(1500)));
        }
    });
    Simulation::new(Settings::new().ranks(2)).run(0, |net| stall(net, 0, Duration::from_secs(3600))).unwrap();
}

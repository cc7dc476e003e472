//! rankflow inside a program that uses MPI itself.

use rankflow::mpi::ffi;
use rankflow::mpi::topology::{Color, InterCommunicator, SimpleCommunicator};
use rankflow::mpi::traits::*;
use rankflow::{Error, ErrorKind, Partition, Settings, TaskId, reduce, try_run, try_run_on};
use rankflow_tests::only_under_mpirun;

#[test]
fn the_host_programs_messages_and_rankflows_never_meet() {
    only_under_mpirun(4, || {
        let world = SimpleCommunicator::world();
        let half = world.split_by_color(Color::with_value(world.rank() % 2)).unwrap();
        let (partner, own, mut theirs) = (half.process_at_rank(1 - half.rank()), world.rank(), -1);
        rankflow::mpi::request::scope(|scope| {
            // A wildcard receive on the same communicator is pending throughout, and a send on the world.
            let receive = half.any_process().immediate_receive_into(scope, &mut theirs);
            let send = world.process_at_rank(world.rank() ^ 1).immediate_send(scope, &own);
            for shared_memory in [true, false].into_iter().filter(|_| world.rank() % 2 == 0) {
                let settings = Settings::new().shared_memory(shared_memory);
                let failed = try_run_on(&half, settings.clone(), |net| {
                    if net.is_root() { Ok(()) } else { Err(Error::msg("no")) }
                });
                assert_eq!(failed.unwrap_err().first().message, "no");
                let total = try_run_on(&half, settings, |net| {
                    let plan = net.plan(2)?;
                    let mut partition = Partition::<u32>::between(net, &plan, &plan)
                        .fold(|_| 0, |seen, batch| *seen += batch.len())?;
                    partition.send_all(TaskId::new(net.rank().index()), 0..100_000)?;
                    reduce(net, &plan, plan.first(), partition.finish()?, |a, b| a + b)
                });
                assert_eq!(total.unwrap(), (half.rank() == 0).then_some(200_000));
            }
            partner.send(&own);
            assert_eq!(world.any_process().receive::<i32>().0, world.rank() ^ 1);
            send.wait();
            receive.wait();
        });
        assert_eq!(theirs, (world.rank() + 2) % 4);
    });
}

#[test]
fn a_thread_that_may_not_call_mpi_is_refused() {
    only_under_mpirun(2, || {
        let job = || try_run(Settings::new(), |_| Ok(())).unwrap_err().to_string();
        let report = std::thread::spawn(job).join().unwrap();
        assert!(report.contains("only the thread that initialized it"), "{report}");
    });
}

#[test]
fn an_intercommunicator_is_refused() {
    only_under_mpirun(2, || {
        let (world, own) = (SimpleCommunicator::world(), SimpleCommunicator::self_comm());
        let (mut handle, peer) = (own.as_raw(), 1 - world.rank());
        #[allow(unsafe_code, reason = "the binding has no safe way to make one without spawning")]
        // SAFETY: both ranks make the call, with live communicators, and the new handle has one owner.
        let between = unsafe {
            ffi::MPI_Intercomm_create(own.as_raw(), 0, world.as_raw(), peer, 0, &mut handle);
            InterCommunicator::from_raw(handle)
        };
        let report = try_run_on(&between, Settings::new(), |_| Ok(())).unwrap_err().to_string();
        assert!(report.contains("intercommunicator"), "{report}");
    });
}

#[test]
fn ranks_with_different_settings_are_told_so() {
    only_under_mpirun(2, || {
        let size = 1024 << SimpleCommunicator::world().rank();
        let error = try_run(Settings::new().buffer_size(size), |_| Ok(())).unwrap_err();
        assert_eq!(error.first().kind, ErrorKind::Mismatch);
        assert!(error.to_string().starts_with("RANKFLOW_BUFFER_SIZE is 2048 on rank 1, but 1024 on rank 0"));
    });
}

//! Calls that do not match fail the job, and the report gives their lines.

use rankflow::{ErrorKind, JobError, Network, Rank, Result, combine};
use rankflow_tests::{Lab, on_every_transport};

/// The place of the line of this file that ends with `mark`.
fn place(mark: &str) -> String {
    let line = include_str!("mistakes.rs").lines().position(|line| line.ends_with(&format!("// {mark}")));
    format!("mistakes.rs:{}", line.unwrap() + 1)
}

fn names(parts: &[&str]) -> impl Fn(&JobError) {
    move |error| assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?} in {error}")
}

fn grid(net: &Network) -> Result<(Network, Network)> {
    Ok((net.split(|rank| rank.index() / 2)?, net.split(|rank| rank.index() % 2)?))
}

#[test]
fn ranks_that_wait_in_a_circle_of_groups_are_reported_with_their_lines() {
    let program = |net: &Network| {
        let (row, column) = grid(net)?;
        match net.rank().index() {
            0 | 3 => row.barrier(),                           // in a row
            _ => column.allreduce(1, combine::sum).map(drop), // in a column
        }
    };
    let (row, column) = (place("in a row"), place("in a column"));
    on_every_transport(|lab| {
        lab.fails(4, program, |error| {
            assert_eq!(error.first().kind, ErrorKind::Deadlock);
            names(&[&row, &column, "barrier", "allreduce", "on ranks 0-1", "on ranks 1, 3"])(error);
        })
    });
}

#[test]
fn another_call_in_one_of_the_groups_is_reported_with_both_lines() {
    let program = |net: &Network| {
        let (row, column) = grid(net)?;
        row.barrier()?;
        match net.rank().index() {
            3 => column.allgather(1).map(drop),               // gathers
            _ => column.allreduce(1, combine::sum).map(drop), // sums
        }
    };
    let (gathers, sums) = (place("gathers"), place("sums"));
    on_every_transport(|lab| lab.fails(4, program, names(&[&gathers, &sums, "on ranks 1, 3"])));
}

#[test]
fn a_call_that_only_sends_is_not_lost_when_its_peer_skips_it() {
    let program = |net: &Network| {
        let row = grid(net)?.0;
        net.barrier()?;
        match net.rank().index() {
            3 => Ok(()),
            _ => row.broadcast(Rank::ROOT, Some(1)).map(drop), // broadcasts
        }
    };
    let line = place("broadcasts");
    on_every_transport(|lab| lab.fails(4, program, names(&[&line, "broadcast", "on ranks 2-3"])));
}

#[test]
fn ranks_that_disagree_on_who_is_in_a_group_do_not_hang() {
    let program = |net: &Network| {
        let width = if net.is_root() { 3 } else { 2 };
        let group = net.split(|rank| rank.index() / width)?;
        group.barrier() // disagrees
    };
    let line = place("disagrees");
    on_every_transport(|lab| lab.fails(4, program, names(&[&line])));
}

#[test]
fn another_type_root_or_length_is_a_failure_and_never_a_result() {
    fn fails(lab: &Lab, cause: &str, program: fn(&Network, usize) -> Result<()>) {
        lab.fails(3, |net| program(net, net.rank().index() / 2), names(&[cause, "mistakes.rs"]));
    }
    on_every_transport(|lab| {
        fails(lab, "64; every rank", |net, odd| match odd {
            0 => net.allreduce(1_u64, combine::sum).map(drop),
            _ => net.allreduce(1.0_f64, combine::sum).map(drop),
        });
        fails(lab, "broadcast", |net, odd| net.broadcast(Rank::new(2 * odd), Some(1)).map(drop));
        fails(lab, "gather", |net, odd| net.gather(Rank::new(2 * odd), 1).map(drop));
        fails(lab, "allreduce", |net, odd| {
            net.allreduce_slice(&mut vec![1; 4 + 100_000 * odd], combine::sum)
        });
        fails(lab, "rank 2 gave a length of 3 for a slice of 2", |net, odd| {
            net.gather_slices(Rank::ROOT, &vec![1; 2 + odd], [0; 6].chunks_mut(2))
        });
        fails(lab, "3 ranks need a part each, but there are 2", |net, _| {
            net.scatter(Rank::ROOT, [1, 2]).map(drop)
        });
        fails(lab, "but there are more", |net, _| net.all_to_all(0..).map(drop::<Vec<u32>>));
        fails(lab, "gave no value", |net, _| net.broadcast::<u8>(Rank::ROOT, None).map(drop));
    });
}

#[test]
fn barriers_may_lie_in_two_arms_and_one_that_is_skipped_is_still_named() {
    let turns = |net: &Network| {
        for turn in 0..net.ranks() {
            match net.rank().index() == turn {
                true => net.barrier()?,
                false => net.barrier()?,
            }
        }
        Ok(())
    };
    let skips = |net: &Network| {
        for turn in 0..3 {
            if turn != 1 || net.is_root() {
                net.barrier()?; // skipped
            }
            net.barrier()?;
        }
        Ok(())
    };
    let line = place("skipped");
    on_every_transport(|lab| {
        lab.run(3, turns);
        lab.fails(2, skips, names(&[&line]));
    });
}

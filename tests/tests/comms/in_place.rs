//! Receiving into the caller's memory, and viewing in place.
#![allow(unsafe_code, reason = "it counts allocations")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rankflow::pipeline::Pipeline;
use rankflow::{Channel, Network, Rank, Record, Result, Settings, combine};
use rankflow_tests::on_every_transport;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static BYTES_HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        BYTES_HELD.set(BYTES_HELD.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        BYTES_HELD.set(BYTES_HELD.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const LENGTHS: [usize; 7] = [0, 1, 9, 128, 2500, 40_000, 131_072];

fn numbers(length: usize) -> Vec<u64> {
    (0..length as u64).map(|number| number * number + length as u64).collect()
}

#[test]
fn a_message_is_the_same_however_it_is_received_and_however_early_it_came() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (channel, sender) = (Channel::<Vec<u64>>::open(net)?, Rank::new(1));
            let mut reused = vec![7; 50];
            for (sent, is_early) in
                LENGTHS.into_iter().flat_map(|length| [false, true].map(|early| (numbers(length), early)))
            {
                if net.rank() == sender {
                    (0..4).try_for_each(|_| channel.send(Rank::ROOT, &sent))?;
                }
                if is_early {
                    net.barrier()?;
                }
                if net.is_root() {
                    let mut slice = vec![0; sent.len()];
                    assert_eq!(channel.recv_into(None, &mut slice[..])?, sender);
                    assert_eq!(channel.recv_into(sender, &mut reused)?, sender);
                    assert!(channel.recv_with(sender, |view| *view == sent)?);
                    assert!(slice == sent && reused == sent && channel.recv(sender)? == sent);
                }
            }
            Ok(())
        })
    });
}

#[test]
fn text_and_nested_records_replace_what_was_there() {
    on_every_transport(|lab| {
        lab.run(1, |net| {
            let (texts, lists) = (Channel::<String>::open(net)?, Channel::<Vec<String>>::open(net)?);
            let (mut text, mut list, mut pair) =
                ("old".to_owned(), vec!["old".to_owned(); 5], [String::new(), String::new()]);
            for sent in [String::new(), "aé€".repeat(3), "aé€".repeat(60_000)] {
                let both = [sent.clone(), "b".to_owned()];
                texts.send(Rank::ROOT, &sent).and_then(|()| texts.recv_into(None, &mut text))?;
                lists.send(Rank::ROOT, &both).and_then(|()| lists.recv_into(None, &mut list))?;
                lists.send(Rank::ROOT, &both).and_then(|()| lists.recv_into(None, &mut pair))?;
                assert!(text == sent && list == both && pair == both);
            }
            Ok(())
        })
    });
}

#[test]
fn a_slice_of_another_length_fails_the_job_with_both_lengths() {
    on_every_transport(|lab| {
        for (sent, room) in [(3, 2), (0, 1), (50_000, 49_999), (50_000, 50_001)] {
            let program = |net: &Network| {
                let channel = Channel::<Vec<u64>>::open(net)?;
                match net.is_root() {
                    true => channel.send(Rank::new(1), &numbers(sent)),
                    false => channel.recv_into(Rank::ROOT, &mut vec![0; room][..]).map(drop),
                }
            };
            let cause = format!("a message of {sent} elements was received into a slice of {room}");
            lab.fails(2, program, |error| assert!(error.to_string().contains(&cause), "{error}"));
        }
    });
}

#[test]
fn a_solvers_loop_allocates_nothing() {
    const STEPS: u64 = 1000;
    let program = |net: &Network| {
        let (channel, other) = (Channel::<Vec<u64>>::open(net)?, Rank::new(1 - net.rank().index()));
        let (mut short, mut long) = (numbers(9), numbers(2500));
        let mut step = || -> Result<()> {
            channel.send(other, &short).and_then(|()| channel.send(other, &long))?;
            channel.recv_into(other, &mut short)?;
            channel.recv_into(other, &mut long[..])?;
            channel.send(other, &short).and_then(|()| channel.recv_with(other, |view| view.len()))?;
            net.allreduce_slice(&mut long, combine::max)?;
            net.allreduce(1.5, combine::sum).and_then(|_| net.barrier())
        };
        (0..STEPS).try_for_each(|_| step())?;
        let is_free = |_| {
            let before = ALLOCATIONS.get();
            step().map(|()| u64::from(ALLOCATIONS.get() == before))
        };
        (0..STEPS).map(is_free).sum::<Result<u64>>()
    };
    // A rank that is held up for long sends a few control messages.
    let free_steps = rankflow::try_run(Settings::new().ranks(2), program).unwrap();
    assert!(free_steps.iter().all(|&steps| steps > STEPS / 4), "{free_steps:?}");
}

#[derive(Clone, Record)]
#[record(view)]
struct Row {
    name: String,
    city: String,
}

#[test]
fn rows_are_compared_routed_and_kept_with_no_allocation_for_each() {
    const ROWS: u64 = 400_000;
    let counts = rankflow::try_run(Settings::new().ranks(2), |net| {
        let row = |number| (number % 100, Row { name: format!("name{number}"), city: "city".into() });
        let rows = Pipeline::new(net).iter(0..ROWS).map(row).cache().run()?;
        let before = ALLOCATIONS.get();
        rows.stream().sort_by(|a, b| a.1.name.cmp(b.1.name)).cache().run()?;
        rows.stream().partition_by_key().rebalance().cache().run()?;
        Ok(ALLOCATIONS.get() - before)
    });
    assert!(counts.as_ref().unwrap().iter().all(|&count| count < ROWS / 10), "{counts:?}");
}

#[test]
fn a_sort_of_tiny_records_holds_no_more_than_the_budget() {
    let held = rankflow::try_run(Settings::new().ranks(1).memory(8 << 20), |net| {
        let (before, most) = (BYTES_HELD.get(), Cell::new(0));
        let note = |number: &u32| {
            most.set(most.get().max(BYTES_HELD.get() - before));
            (*number, 0_u64)
        };
        Pipeline::new(net).iter((0..140_000_u32).rev()).sort_by_key(note).count().run()?;
        Ok(most.get())
    });
    assert!(held.as_ref().unwrap()[0] <= 6 << 20, "{held:?}");
}

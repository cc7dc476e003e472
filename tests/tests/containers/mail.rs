//! What mail promises: order, quiet, answers, and visits that see one state.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use rankflow::containers::{Array, Map, Service, Set};
use rankflow::pipeline::Pipeline;
use rankflow::sim::Simulation;
use rankflow::{Batch, Mailbox, Network, Partition, Rank, Settings, combine};
use rankflow_tests::{on_every_transport, on_threads, seeds};

fn right(net: &Network) -> Rank {
    Rank::new((net.rank().index() + 1) % net.ranks())
}

fn text(number: usize) -> String {
    "x".repeat(if number % 50 == 7 { 70_000 } else { number % 300 })
}

#[test]
fn records_of_any_size_arrive_in_order_though_handlers_post_too() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (direct, passed_on) = (Cell::new(0), Cell::new(0));
            net.scope(|scope| {
                let mailbox = Mailbox::<(bool, String)>::open(scope, |(is_passed_on, got), again| {
                    let count = if is_passed_on { &passed_on } else { &direct };
                    assert_eq!(got, text(count.replace(count.get() + 1)));
                    if is_passed_on { Ok(()) } else { again.post(right(net), &(true, got.to_owned())) }
                })?;
                (0..200).try_for_each(|number| mailbox.post(right(net), &(false, text(number))))
            })?;
            assert_eq!((direct.get(), passed_on.get()), (200, 200));
            Ok(())
        });
    });
}

#[test]
fn a_handler_gets_nothing_between_quiet_and_the_next_post() {
    let program = |net: &Network| {
        let got = Rc::new(Cell::new(0));
        let own = got.clone();
        let mailbox = Mailbox::<()>::open(net, move |(), _| {
            own.update(|count| count + 1);
            Ok(())
        })?;
        for round in 0..5 {
            net.barrier()?;
            assert_eq!(got.get(), round * 3000);
            (0..3000).try_for_each(|_| mailbox.post(right(net), &()))?;
            net.quiet()?;
        }
        Ok(())
    };
    Simulation::new(rankflow_tests::smallest().ranks(4)).check(seeds(20), program).unwrap();
}

#[test]
fn a_rank_that_only_waits_still_takes_mail_and_answers() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let sums = Array::new(net, 2, |_| 0_u64)?;
            let add = sums.updater::<u64>(net, |sum, more| *sum += more)?;
            if net.is_root() {
                (0..50_000).try_for_each(|number| add.update(1, &number))?;
                assert_eq!(sums.get(1)?, (0..50_000).sum::<u64>());
            }
            net.barrier()?;

            let has_come = Cell::new(false);
            net.scope(|scope| {
                let bell = Mailbox::<()>::open(scope, |(), _| {
                    has_come.set(true);
                    Ok(())
                })?;
                if net.is_root() { bell.post(right(net), &()) } else { net.wait_until(|| has_come.get()) }
            })
        });
    });
}

#[test]
fn mail_outlives_its_senders_handle_and_program() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    on_threads(|lab| {
        lab.run_with(Settings::new(), 3, |net| {
            let squares = Array::new(net, 900, |index| index * index)?;
            let next = right(net);
            let chain = Mailbox::<u32>::open(net, move |left, again| {
                HANDLED.fetch_add(1, Ordering::Relaxed);
                if left > 0 { again.post(next, &(left - 1)) } else { Ok(()) }
            })?;
            if net.is_root() {
                (0..900)
                    .try_for_each(|index| squares.get(index).map(|got| assert_eq!(got, index * index)))?;
                chain.post(next, &99)?;
            }
            Ok(())
        });
    });
    assert_eq!(HANDLED.load(Ordering::Relaxed), 100);
}

#[test]
fn a_visit_sees_one_state_and_its_changes_follow_it() {
    const LEN: usize = 3000;
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let map = Map::<usize, usize>::new(net)?;
            (0..LEN).filter(|_| net.is_root()).try_for_each(|key| map.insert(&key, &key))?;
            for turn in 1..3 {
                map.for_each(|&key, _| {
                    let following = (key + 1) % LEN;
                    let value = if key % 100 == 0 { map.get(&following)? } else { Some((key + turn) % LEN) };
                    map.insert(&key, &value.unwrap())
                })?;
                assert_eq!(
                    map.get_all(0..LEN)?,
                    Vec::from_iter((0..LEN).map(|key| Some((key + turn) % LEN)))
                );
            }
            Ok(())
        });
    });
}

#[test]
fn a_service_on_a_group_answers_in_the_order_asked() {
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let pair = net.split(|rank| rank.index() % 2)?;
            let own = format!("{} has ", net.rank());
            pair.scope(|scope| {
                let owner = |question: &str| Rank::new(question.len() % 2);
                let service =
                    Service::<String, String>::open(scope, owner, |question| Ok(own.clone() + question))?;
                let questions = Vec::from_iter((0..400).map(text));
                let answer =
                    |question: &String| format!("{} has {question}", pair.world_rank(owner(question)));
                assert_eq!(service.get_all(&questions)?, Vec::from_iter(questions.iter().map(answer)));
                Ok(())
            })
        });
    });
}

#[test]
fn answers_keep_their_order_while_their_size_changes_and_wherever_the_questions_end() {
    let answer = |number: usize| vec![number as u8; if number % 3000 < 2500 { 1 } else { 2000 }];
    on_threads(|lab| {
        lab.run(2, |net| {
            let owner = |number: &usize| Rank::new(number / 3 % 2);
            let service = Service::<usize, Vec<u8>>::open(net, owner, move |number| Ok(answer(number)))?;
            for count in (0..200).chain((200..7000).step_by(487)) {
                let mut handed_over = 0;
                let mut lookups = service.lookups(|number, got| {
                    assert_eq!((number, got), (handed_over, answer(handed_over)));
                    handed_over += 1;
                    Ok(())
                });
                (0..count).try_for_each(|number| lookups.ask(&number, number))?;
                lookups.finish()?;
                assert_eq!(handed_over, count);
            }
            Ok(())
        });
    });
}

#[test]
fn a_cycle_through_a_mailbox_and_an_operation_does_not_deadlock() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (plan, seen) = (net.plan(2)?, Cell::new(0_u64));
            let (task, mailbox) = (plan.as_slice()[net.rank().index()], RefCell::new(None::<Mailbox<u64>>));
            net.scope(|scope| {
                let back = |(): &mut (), numbers: Batch<u64>| {
                    numbers
                        .iter()
                        .try_for_each(|number| mailbox.borrow().as_ref().unwrap().post(right(net), number))
                };
                let (mut sender, results) =
                    Partition::between(scope, &plan, &plan).try_fold(|_| Ok(()), back)?.split();
                let (end, seen) = (sender.clone(), &seen);
                let own = Mailbox::<u64>::open(scope, move |number, _| {
                    seen.update(|seen| seen + 1);
                    (0..8)
                        .filter(|_| number % 2 == 0)
                        .try_for_each(|copy| sender.send(task, &(number + 2 * copy + 1)))
                })?;
                mailbox.replace(Some(own.clone()));
                (0..5000).try_for_each(|number| own.post(right(net), &(2 * number)))?;
                net.quiet().map(|()| end.end())?;
                results.finish().map(drop)
            })?;
            assert_eq!(net.allreduce(seen.get(), combine::sum)?, 2 * 9 * 5000);
            Ok(())
        });
    });
}

#[test]
fn a_visitor_follows_a_chain_and_adds_no_key() {
    on_threads(|lab| {
        lab.run(3, |net| {
            let (next, ends) = (Map::<String, String>::new(net)?, Set::<String>::new(net)?);
            let found = ends.clone();
            let walk = next.visitor::<()>(net, move |word, next, (), again| match next {
                Some(next) => again.update(next, &()),
                None => found.insert(word),
            })?;
            [("a", "b"), ("b", "c"), ("x", "y")]
                .into_iter()
                .try_for_each(|(from, to)| next.insert(from, to))?;
            net.quiet()?;
            Pipeline::new(net).iter(["a", "q"]).map(|word| (word.to_owned(), ())).insert_into(&walk).run()?;
            assert_eq!(
                (ends.get_all(["b", "c", "q", "y"])?, next.len()?),
                (vec![false, true, true, false], 3)
            );
            assert!(ends.contains("c")? && ends.owner("c")? == next.owner("c")?);
            Ok(())
        });
    });
}

#[test]
fn few_contexts_that_own_memory_wait_for_their_answers() {
    on_threads(|lab| {
        lab.run_with(Settings::new(), 2, |net| {
            let (array, owned) = (Array::new(net, 2, |_| 0_u8)?, Rc::new(()));
            let mut lookups = array.lookups(|_: Rc<()>, _| Ok(()));
            for number in 0..20_000 {
                lookups.ask(number % 2, owned.clone())?;
                assert!(Rc::strong_count(&owned) <= 1 + 1536);
            }
            lookups.finish()
        });
    });
}

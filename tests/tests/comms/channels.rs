//! Point-to-point messages.

use std::time::Duration;

use rankflow::channel::{wait_all, wait_any};
use rankflow::sim::{Simulation, work};
use rankflow::{Channel, ErrorKind, Network, Rank, Step, barrier};
use rankflow_tests::{on_every_transport, smallest};

fn others(net: &Network) -> impl Iterator<Item = Rank> + Clone {
    (0..net.ranks()).map(Rank::new).filter(|&rank| rank != net.rank())
}

#[test]
fn messages_never_overtake_however_they_are_sent() {
    let message = |n: usize| vec![n as u8; n * n % 3000];
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let (channel, mut sends) = (Channel::<Vec<u8>>::open(net)?, Vec::new());
            for (n, to) in (0..90).flat_map(|n| (0..4).map(move |to| (n, Rank::new(to)))) {
                match n % 4 {
                    3 => channel.send(to, &message(n))?,
                    2 => sends.push(channel.start_send_sync(to, &message(n))?),
                    _ => sends.push(channel.start_send(to, &message(n))?),
                }
            }
            let mut next = [0; 4];
            for _ in 0..4 * 90 {
                let (from, bytes) = channel.recv_any()?;
                assert_eq!(bytes, message(next[from.index()]));
                next[from.index()] += 1;
            }
            wait_all(sends).map(drop)
        });
    });
}

#[test]
fn receives_match_in_the_order_that_they_start() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (channel, sender) = (Channel::<u32>::open(net)?, Rank::new(1));
            if !net.is_root() {
                barrier(net)?;
                return (0..4).try_for_each(|n| channel.send(Rank::ROOT, &n));
            }
            let mut receives = vec![
                channel.start_recv(None)?,
                channel.start_recv(sender)?,
                channel.start_recv(sender)?,
                channel.start_recv(None)?,
            ];
            drop(receives.remove(1));
            assert!(!receives[0].test()? && channel.try_recv(None)?.is_none());
            barrier(net)?;
            assert_eq!(channel.recv(sender)?, 3);
            assert_eq!(wait_all(receives)?, [(sender, 0), (sender, 1), (sender, 2)]);
            Ok(())
        });
    });
}

#[test]
fn wait_any_gives_each_request_once() {
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let channel = Channel::<Rank>::open(net)?;
            let mut ranks: Vec<_> = others(net).collect();
            let mut receives =
                others(net).map(|rank| channel.start_recv(rank)).collect::<Result<Vec<_>, _>>()?;
            others(net).try_for_each(|rank| channel.send(rank, &net.rank()))?;
            while !ranks.is_empty() {
                let (index, (from, message)) = wait_any(&mut receives)?;
                assert_eq!([from, message], [ranks.remove(index); 2]);
            }
            assert_eq!(wait_any(&mut receives).unwrap_err().kind(), ErrorKind::Usage);
            Ok(())
        });
    });
}

#[test]
fn a_dropped_receive_leaves_its_message_to_the_next() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (channel, sender) = (Channel::<u8>::open(net)?, Rank::new(1));
            if !net.is_root() {
                return (0..4)
                    .try_for_each(|n| channel.send_sync(Rank::ROOT, &n))
                    .and_then(|()| barrier(net));
            }
            let mut receives = (0..4).map(|_| channel.start_recv(sender)).collect::<Result<Vec<_>, _>>()?;
            barrier(net)?;
            let (taken, _) = wait_any(&mut receives)?;
            let left: Vec<_> = (0..4).filter(|&n| usize::from(n) != taken).collect();
            receives.into_iter().rev().for_each(drop);
            assert_eq!(channel.try_recv(None)?, Some((sender, left[0])));
            assert_eq!(channel.start_recv(sender)?.wait()?, (sender, left[1]));
            assert_eq!((channel.probe(None)?.bytes, channel.recv(sender)?), (1, left[2]));
            Ok(())
        });
        let never_received = |net: &Network| {
            let channel = Channel::<u8>::open(net)?;
            let _receive = channel.start_recv(None)?;
            channel.send_sync(net.rank(), &1)
        };
        lab.fails(1, never_received, |error| assert!(error.to_string().contains("never received")));
    });
}

#[test]
fn a_receive_that_already_waits_gets_the_message_of_one_that_is_dropped() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (channel, sender) = (Channel::<u8>::open(net)?, Rank::new(1));
            if !net.is_root() {
                return (0..4).try_for_each(|n| channel.send(Rank::ROOT, &n).and_then(|()| barrier(net)));
            }
            for n in 0..4 {
                let mut receive = Some(channel.start_recv(sender)?);
                net.wait_until(|| receive.as_ref().is_some_and(|receive| receive.is_complete().unwrap()))?;
                net.spawn(move || {
                    drop(receive.take());
                    Ok(Step::Done)
                });
                let message = match n {
                    0 => channel.recv(sender)?,
                    1 => channel.recv_any()?.1,
                    2 => channel.recv_with(sender, |message| message)?,
                    _ => channel.start_recv(sender)?.wait()?.1,
                };
                assert_eq!(message, n);
                barrier(net)?;
            }
            Ok(())
        });
    });
}

#[test]
fn a_receive_from_any_rank_passes_a_message_that_is_half_sent() {
    for comes_after in [0, 1, 3].map(Duration::from_secs) {
        let program = |net: &Network| {
            let (channel, large) =
                (Channel::<Vec<u8>>::open(net)?, Vec::from_iter((0..300_000).map(|n| n as u8)));
            match net.rank().index() {
                0 => net.sleep(comes_after)?,
                1 => {
                    let send = channel.start_send(Rank::ROOT, &large)?;
                    work(Duration::from_secs(10));
                    return send.wait().and_then(|()| channel.send(Rank::ROOT, &[1]));
                }
                _ => return net.sleep(Duration::from_secs(2)).and_then(|()| channel.send(Rank::ROOT, &[2])),
            }
            let mut messages = vec![channel.recv_any()?];
            assert!(net.now() < Duration::from_secs(10), "it waited while rank 1 computed");
            messages.extend([channel.recv_any()?, channel.recv_any()?]);
            messages.sort_by_key(|&(from, _)| from);
            assert!(messages.into_iter().map(|(_, message)| message).eq([large, vec![1], vec![2]]));
            Ok(())
        };
        Simulation::new(smallest().ranks(3)).check(0..5, program).unwrap();
    }
}

#[test]
fn an_eager_send_completes_unmatched_and_a_synchronous_one_does_not() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (channel, peer) = (Channel::<String>::open(net)?, Rank::new(1 - net.rank().index()));
            if net.is_root() {
                channel.start_send(peer, "eager")?.wait()?;
                let mut synchronous = channel.start_send_sync(peer, "synchronous")?;
                barrier(net)?;
                net.sleep(Duration::from_millis(5))?;
                assert!(!synchronous.test()?, "a probe is no match");
                barrier(net)?;
                return synchronous.wait();
            }
            assert_eq!(channel.recv(peer)?, "eager");
            let envelope = channel.probe(None)?;
            assert_eq!((envelope.from, envelope.bytes, channel.try_probe(peer)?), (peer, 11, Some(envelope)));
            barrier(net)?;
            barrier(net)?;
            assert_eq!(channel.recv(peer)?, "synchronous");
            Ok(())
        });
    });
}

#[test]
fn channels_keep_their_messages_apart_and_refuse_a_missing_rank() {
    on_every_transport(|lab| {
        lab.run(2, |net| {
            let (first, second) = (Channel::<u8>::open(net)?, Channel::<u8>::open(net)?);
            let (peer, missing) = (Rank::new(1 - net.rank().index()), Rank::new(2));
            first.send(peer, &1)?;
            second.send(peer, &2)?;
            assert_eq!((second.recv(peer)?, first.recv(peer)?), (2, 1));
            for error in
                [first.send(missing, &0).err(), first.recv(missing).err(), first.start_recv(missing).err()]
            {
                assert_eq!(error.unwrap().to_string(), "there is no rank 2; the last is 1");
            }
            Ok(())
        });
    });
}

#[test]
fn no_rank_leaves_a_barrier_before_the_last_has_entered() {
    on_every_transport(|lab| {
        lab.run(3, |net| {
            let (channel, late) = (Channel::<()>::open(net)?, Rank::new(2));
            if net.rank() == late {
                net.sleep(Duration::from_millis(10))?;
                others(net).try_for_each(|rank| channel.send_sync(rank, &()))?;
                return barrier(net);
            }
            let mut message = channel.start_recv(late)?;
            barrier(net)?;
            assert!(message.test()?);
            message.wait().map(drop)
        });
    });
}

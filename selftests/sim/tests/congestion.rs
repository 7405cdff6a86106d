// SPDX-License-Identifier: GPL-2.0

//! Congestion control, on paths of many shapes. Time is virtual, so the shares are exact.

use roce::wire::Transport;
use roce::{Instant, Operation, Status};
use sim::work::*;
use sim::{Dumbbell, Shape, Shared, A, B, MS, US};

const NARROW: Shape = Shape {
    megabits: 100,
    limit: 64,
    marks_from: usize::MAX,
    delay: 20 * US,
    loss: 0.0,
    reordering: 0.0,
    lateness: 0,
};

/// Headers take 5% of the link.
const NEARLY_ALL: f64 = 0.82;

fn bulk() -> [Work; 2] {
    [write(0, 65536), read(0, 65536)]
}

/// Connects `qps` from each of `hosts`.
fn dumbbell(shape: Shape, work: &Work, hosts: usize, qps: usize) -> Dumbbell {
    let mut net = Dumbbell::new(shape);
    for _ in 0..hosts {
        let [near, far] = [(); 2].map(|()| Shared::default());
        for _ in 0..qps {
            net.connect(Transport::Rc, [Some(&near), Some(&far)], work.clone())
                .depth = 64usize.div_ceil(qps);
        }
    }
    net
}

/// Each flow's share, once they have had a while to settle. No request may fail.
fn shares(net: &mut Dumbbell, settling: u64, span: u64) -> Vec<f64> {
    net.shares(settling);
    let shares = net.shares(span);
    assert!(net.flows.iter().all(|flow| flow.failures.is_empty()));
    shares
}

fn total(net: &mut Dumbbell, settling: u64, span: u64) -> f64 {
    shares(net, settling, span).iter().sum()
}

fn loss(net: &Dumbbell) -> f64 {
    net.loss(A).max(net.loss(B))
}

#[test]
fn one_qp_fills_any_path_and_loses_little() {
    let shapes = [
        (100, 64, 20 * US),
        (100, 16, 20 * US),
        (100, 100, 10 * MS),
        (1000, 200, 2 * MS),
        (2, 1000, MS),
        (20, 200, 50 * MS),
    ];
    for (megabits, limit, delay) in shapes {
        for work in bulk() {
            let mut net = dumbbell(
                Shape {
                    megabits,
                    limit,
                    delay,
                    ..NARROW
                },
                &work,
                1,
                1,
            );
            let span = 200_000 * MS / megabits;
            let total = total(&mut net, span, span);
            assert!(
                total > NEARLY_ALL && loss(&net) < 0.02,
                "{megabits} {limit}: {total} {}",
                loss(&net)
            );
        }
    }
}

#[test]
fn a_deep_queue_is_not_filled() {
    let mut net = dumbbell(
        Shape {
            limit: 10_000,
            ..NARROW
        },
        &bulk()[0],
        1,
        1,
    );
    assert!(total(&mut net, 4000 * MS, 500 * MS) > NEARLY_ALL);
    let shared = net.flows[0].ends[A].host.shared.as_ref().unwrap();
    let rtt = shared.borrow().window.rtt_ns();
    assert!(rtt < 25 * MS, "{rtt}");
}

#[test]
fn senders_share_evenly_and_none_fails() {
    for (hosts, qps, span) in [(4, 1, 3000), (1, 8, 2000), (24, 1, 6000), (1, 200, 6000)] {
        for work in bulk() {
            let mut net = dumbbell(NARROW, &work, hosts, qps);
            let shares = shares(&mut net, 1000 * MS, span * MS);
            let total: f64 = shares.iter().sum();
            let squares: f64 = shares.iter().map(|share| share * share).sum();
            let jain = total * total / squares / shares.len() as f64;
            assert!(
                total > NEARLY_ALL && jain > 0.9,
                "{hosts} {qps}: {total} {jain}"
            );
            assert!(hosts != 1 || loss(&net) < 0.01);
        }
    }
}

#[test]
fn a_thousand_qps_that_start_at_once_all_get_through() {
    for work in [write(0, 1024), read(0, 4096)] {
        let mut net = dumbbell(NARROW, &work, 1, 1000);
        assert!(total(&mut net, 500 * MS, 1500 * MS) > NEARLY_ALL);
        assert!(net.flows.iter().all(|flow| flow.delivered != 0));
    }
}

#[test]
fn tcp_keeps_its_share_beside_any_number_of_qps() {
    for (limit, delay) in [(64, 20 * US), (100, 2 * MS)] {
        for qps in [1, 8, 64] {
            let mut net = dumbbell(
                Shape {
                    limit,
                    delay,
                    ..NARROW
                },
                &bulk()[0],
                1,
                qps,
            );
            net.start_tcp();
            let tcp = shares(&mut net, 2000 * MS, 10_000 * MS).pop().unwrap();
            assert!((0.25..0.75).contains(&tcp), "{limit} {qps}: {tcp}");
        }
    }
}

#[test]
fn marks_take_the_place_of_losses() {
    for work in bulk() {
        let mut net = dumbbell(
            Shape {
                marks_from: 20,
                ..NARROW
            },
            &work,
            2,
            2,
        );
        assert!(total(&mut net, 100 * MS, 1000 * MS) > NEARLY_ALL);
        assert!(loss(&net) < 0.001);
    }
}

#[test]
fn uc_slows_down_for_cnps() {
    let shape = Shape {
        marks_from: 20,
        limit: 1000,
        ..NARROW
    };
    let mut net = Dumbbell::new(shape);
    let window = Shared::default();
    net.connect(Transport::Uc, [Some(&window); 2], send(8192));
    assert!(total(&mut net, 1000 * MS, 1000 * MS) > 0.5);
    assert_eq!(net.loss(A), 0.0);
}

#[test]
fn random_loss_and_reordering_leave_most_of_a_short_path() {
    let fast = Shape {
        megabits: 800,
        limit: 1000,
        ..NARROW
    };
    for work in bulk() {
        let mut lossy = dumbbell(Shape { loss: 0.01, ..fast }, &work, 1, 1);
        assert!(total(&mut lossy, 50 * MS, 300 * MS) > 0.7);
        let mut mixed = dumbbell(
            Shape {
                reordering: 0.01,
                lateness: 500 * US,
                ..fast
            },
            &work,
            1,
            1,
        );
        assert!(total(&mut mixed, 100 * MS, 300 * MS) > 0.9);
        // A mistake or two teach it how late packets can be.
        mixed.shares(1000 * MS);
        let cuts = mixed.flows[0].ends[A].host.window_cuts;
        mixed.shares(300 * MS);
        assert!(mixed.flows[0].ends[A].host.window_cuts - cuts <= 1);
    }
}

#[test]
fn either_end_alone_keeps_reads_and_its_own_writes_in_bounds() {
    let [write, read] = bulk();
    for (side, work, least) in [
        (A, &write, NEARLY_ALL),
        (A, &read, NEARLY_ALL),
        (B, &read, 0.5),
    ] {
        let (mut net, window) = (Dumbbell::new(NARROW), Shared::default());
        net.connect(
            Transport::Rc,
            [A, B].map(|each| Some(&window).filter(|_| each == side)),
            work.clone(),
        );
        let total = total(&mut net, 500 * MS, 2000 * MS);
        assert!(
            total > least && loss(&net) < 0.2,
            "{side}: {total} {}",
            loss(&net)
        );
    }
}

#[test]
fn a_qp_whose_peer_is_gone_holds_up_no_other() {
    for timeout in [0, 14] {
        let mut net = dumbbell(NARROW, &bulk()[0], 1, 4);
        net.shares(200 * MS);
        for flow in &mut net.flows[1..] {
            flow.is_cut_off = true;
            flow.ends[A].qp.attributes_mut().timeout = timeout;
        }
        assert!(net.shares(1000 * MS)[0] > NEARLY_ALL);
    }
}

#[test]
fn a_request_with_no_packets_fails_though_the_window_is_full() {
    let mut net = dumbbell(NARROW, &bulk()[0], 1, 32);
    net.shares(500 * MS);
    for flow in &mut net.flows[16..] {
        flow.work = Work::new(Operation::Invalid(Status::LocalLength), 0);
    }
    net.shares(2000 * MS);
    assert!((net.flows[16..].iter()).all(|flow| flow.failures[0].1 == Status::LocalLength));
}

#[test]
fn every_qp_to_a_dead_host_fails_on_time() {
    let mut net = dumbbell(NARROW, &bulk()[0], 1, 300);
    net.shares(1000 * MS);
    net.flows.iter_mut().for_each(|flow| flow.is_cut_off = true);
    net.shares(2000 * MS);
    for flow in &net.flows {
        let (time, status) = flow.failures[0];
        assert_eq!(status, Status::RetryExceeded);
        assert!(
            (Instant(1470 * MS)..Instant(1750 * MS)).contains(&time),
            "{time:?}"
        );
    }
}

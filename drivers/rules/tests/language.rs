// SPDX-License-Identifier: GPL-2.0

//! Rules are read as people type them, and fire on what they select.

use rules::{draw, parse, Event, Line, Rule, Subject, Target, Verb};

fn lines(text: &str) -> Vec<Line> {
    parse(text.as_bytes()).map(Result::unwrap).collect()
}

fn rule(text: &str) -> Rule {
    match lines(text)[..] {
        [Line::Rule(rule)] => rule,
        ref other => panic!("{text} gave {other:?}"),
    }
}

fn target(subject: Subject) -> Target {
    Target {
        subject,
        pid: 100,
        qpn: Some(17),
        psn: Some(5),
    }
}

fn firings(text: &str, count: usize) -> Vec<usize> {
    let (mut rule, packet) = (rule(text), target(Subject::Packet(0x04)));
    (0..count).filter(|_| rule.fires_on(&packet)).collect()
}

#[test]
fn untidy_text_reads_as_clean_text_does() {
    let clean = lines("fail_wr status=retry_exc_err qpn=17\nclear");
    for text in [
        "\u{feff}FAIL_WR Status=IBV_WC_RETRY_EXC_ERR QPN=0x11\r\nClear\r\n",
        "\n\n \t fail_wr\tqpn = 17   status= retry_exc_err  \n# why\nclear # all\n\n",
        "fail_wr status=retry_exc_err qpn=0X000011\rclear",
    ] {
        assert_eq!(lines(text), clean, "{text:?}");
    }
    assert_eq!(
        rule("fail_verb verb=ibv_reg_mr errno=-enomem"),
        rule("fail_verb verb=reg_mr errno=ENOMEM")
    );
    assert_eq!(rule("drop probability=.5"), rule("drop probability=0.50"));
    assert!(matches!(
        lines("event type=IBV_EVENT_PORT_ERR")[..],
        [Line::Event(Event::PortErr, _)]
    ));
}

#[test]
fn an_error_names_the_word() {
    for (text, word) in [
        ("dorp", "dorp"),
        ("drop all", "all"),
        ("drop colour=red", "colour=red"),
        ("drop skip=1 skip=2", "skip=2"),
        ("drop skip=-1", "skip=-1"),
        ("drop skip=", "skip="),
        (
            "drop skip=18446744073709551616",
            "skip=18446744073709551616",
        ),
        ("drop qpn=0x1000000", "qpn=0x1000000"),
        ("drop probability=1.1", "probability=1.1"),
        ("drop probability=.", "probability=."),
        ("drop probability=0,5", "probability=0,5"),
        ("drop us=5", "us=5"),
        ("drop opcode=bind_mw", "opcode=bind_mw"),
        ("delay", "us"),
        ("delay us=10000001", "us=10000001"),
        ("fail_wr", "status"),
        ("fail_wr status=success", "status=success"),
        ("fail_wr status=general_err opcode=ack", "opcode=ack"),
        ("fail_verb verb=reg_mr", "errno"),
        ("fail_verb verb=destroy_qp errno=EIO", "verb=destroy_qp"),
        ("fail_verb verb=any errno=EIO psn=1", "psn=1"),
        ("event type=qp_fatal skip=1", "skip=1"),
        ("event type=port_err qpn=17", "qpn=17"),
        ("clear qpn=17", "qpn=17"),
        ("\x1b[2J%n", "\\x1b[2J%n"),
    ] {
        let error = parse(text.as_bytes()).next().unwrap().unwrap_err();
        let message = error.to_string();
        assert!(message.starts_with(&format!("'{word}' ")), "{message}");
    }
}

#[test]
fn skip_and_times_count_matches() {
    assert_eq!(firings("drop", 5), [0]);
    assert_eq!(firings("drop skip=2 times=2", 9), [2, 3]);
    assert_eq!(firings("drop skip=3 times=all", 6), [3, 4, 5]);
    assert_eq!(firings("drop times=0", 3), []);
}

#[test]
fn a_seed_picks_the_same_share_again() {
    let picks = |seed| {
        firings(
            &format!("drop times=all probability=0.3 seed={seed}"),
            10_000,
        )
    };
    assert_eq!(picks(1), picks(1));
    assert_ne!(picks(1), picks(2));
    assert!((2800..3200).contains(&picks(1).len()));
    assert_eq!(firings("drop times=all probability=0", 1000), []);
    assert_eq!(firings("drop times=all probability=1.0", 1000).len(), 1000);
    // The first output of the reference implementation.
    assert_eq!(draw(0, 0), 0xe220_a839_7b1d_cdaf);
}

#[test]
fn a_rule_matches_only_what_it_selects() {
    use Subject::{Packet, Request, StrayPacket};
    let reg_mr = Subject::Verb(Verb::RegMr);
    for (text, subject, fires) in [
        ("drop qpn=17 pid=100 psn=5", Packet(4), true),
        ("drop qpn=18", Packet(4), false),
        ("drop pid=0", Packet(4), false),
        ("drop psn=6", Packet(4), false),
        ("drop", StrayPacket(4), true),
        ("drop", Request(2), false),
        ("drop opcode=send", Packet(0x64), true),
        ("drop opcode=4", Packet(0x64), false),
        ("drop opcode=ack", Packet(0x11), true),
        ("drop opcode=read", Packet(0x10), false),
        ("rnr", Packet(0x00), true),
        ("rnr", Packet(0x01), false),
        ("rnr", StrayPacket(0x00), false),
        ("fail_wr status=general_err opcode=send", Request(3), true),
        ("fail_wr status=general_err opcode=send", Request(0), false),
        ("fail_wr status=general_err", Packet(4), false),
        ("fail_verb verb=any errno=EIO", reg_mr, true),
        ("fail_verb verb=create_qp errno=EIO", reg_mr, false),
    ] {
        let fired = rule(text).fires_on(&target(subject));
        assert_eq!(fired, fires, "{text} on {subject:?}");
    }
}

#[test]
fn qp_1_must_be_named() {
    let mad = Target {
        qpn: Some(1),
        ..target(Subject::Packet(0x64))
    };
    assert!(!rule("drop").fires_on(&mad));
    assert!(rule("drop qpn=1").fires_on(&mad));
}

#[test]
fn any_rule_is_listed_as_a_line_that_adds_it_again() {
    let actions = "drop,rnr,mark,delay us=7,fail_wr status=fatal_err,fail_verb verb=any errno=EIO";
    let words =
        "qpn=0x20,pid=9,psn=0,opcode=write,opcode=17,opcode=send_with_imm,skip=4,times=all,\
        times=3,probability=0.000000001,probability=0.25,probability=0,seed=8,=,#,\u{e9},\0, ";
    let [actions, words] = [actions, words].map(|list| list.split(',').collect::<Vec<_>>());
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let mut text = random.choice(&actions).unwrap().to_string();
        for _ in 0..random.usize(..5) {
            text += random.choice([" ", " ", " ", "\t", ""]).unwrap();
            text += random.choice(&words).unwrap();
        }
        if let Some(Ok(Line::Rule(read))) = parse(text.as_bytes()).next() {
            assert_eq!(rule(&read.to_string()), read, "{text}");
            accepted += 1;
        };
    }
    assert!(accepted > 5000, "{accepted}");
}

// SPDX-License-Identifier: GPL-2.0

//! Has the C compiler hold `roxidedv.h`, and libibverbs' numbers, to what the Rust side has.

use crate::abi::*;
use crate::send::{entry_of, BIND, FLUSH, REMOTE, SWAP};
use roxidedv::library::DeviceAttributes;
use roxidedv::{Operation, RawRing};
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

type Facts = Vec<(String, usize)>;

/// Whether each C expression has its value. The compiler prints those that do not.
fn hold(facts: Facts) -> bool {
    let mut compiler = Command::new("cc")
        .args([
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-x",
            "c",
            "-",
        ])
        .arg(concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../include"))
        .stdin(Stdio::piped())
        .spawn()
        .expect("a C compiler");
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "#include <infiniband/roxidedv.h>").unwrap();
    for (expression, value) in facts {
        let fact = format!("{expression} == {value}");
        writeln!(source, "_Static_assert({fact}, \"{fact}\");").unwrap();
    }
    drop(source);
    compiler.wait().unwrap().success()
}

fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

/// The offsets and sizes of fields of a C structure, which are those of a Rust one placed at
/// `base`.
macro_rules! fields {
    ($c:literal, $rust:ty, $base:expr; $($c_field:literal $field:ident),*) => {
        vec![$(
            (format!("offsetof(struct {}, {})", $c, $c_field), $base + offset_of!($rust, $field)),
            (
                format!("sizeof(((struct {} *)0)->{})", $c, $c_field),
                size_of_field(|it: &$rust| &it.$field),
            ),
        )*]
    };
}

fn values<const N: usize>(values: [(&str, usize); N]) -> Facts {
    values.map(|(name, value)| (name.into(), value)).into()
}

#[test]
fn send_entries_are_the_kernels() {
    let arguments = offset_of!(SendHead, arguments);
    let facts = [
        fields!("roxidedv_send_entry", SendHead, 0; "wr_id" id, "remote_srqn" srq_number, "opcode" opcode,
            "send_flags" flags, "imm_data" extra, "invalidate_rkey" extra),
        fields!("roxidedv_send_entry", RdmaArguments, arguments;
            "rdma.remote_addr" address, "rdma.rkey" key),
        fields!("roxidedv_send_entry", AtomicArguments, arguments; "atomic.remote_addr" address,
            "atomic.compare_add" compare_add, "atomic.swap" swap, "atomic.rkey" key),
        fields!("roxidedv_send_entry", FlushArguments, arguments; "flush.remote_addr" address,
            "flush.rkey" key, "flush.type" placement, "flush.level" level),
        fields!("roxidedv_send_entry", DatagramArguments, arguments;
            "ud.remote_qpn" qp, "ud.remote_qkey" qkey, "ud.ah_number" ah),
        fields!("roxidedv_send_entry", BindArguments, arguments; "bind.addr" address,
            "bind.length" length, "bind.mr_lkey" region_key, "bind.mw_rkey" window_key,
            "bind.new_rkey" new_key, "bind.access" access),
        fields!("roxidedv_send_entry", DataInfo, SEND_DATA_INFO;
            "length" length, "num_sge" sge_count),
        fields!("roxidedv_send_entry", Sge, SEND_DATA_INFO + size_of::<DataInfo>();
            "sge[0].addr" address, "sge[0].length" length, "sge[0].lkey" key),
        values([("sizeof(struct ibv_sge)", size_of::<Sge>())]),
    ];
    assert!(hold(facts.concat()));
}

#[test]
fn receive_and_completion_entries_are_the_kernels() {
    let facts = [
        values([("offsetof(struct roxidedv_recv_entry, wr_id)", 0)]),
        fields!("roxidedv_recv_entry", DataInfo, RECEIVE_DATA_INFO; "num_sge" sge_count),
        fields!("roxidedv_recv_entry", Sge, RECEIVE_DATA_INFO + size_of::<DataInfo>();
            "sge[0].addr" address),
        fields!("roxidedv_cqe", Cqe, 0; "wr_id" id, "status" status, "opcode" opcode,
            "vendor_err" vendor_error, "byte_len" length, "imm_data" extra,
            "invalidated_rkey" extra, "qp_num" qp, "src_qp" source_qp, "wc_flags" flags,
            "pkey_index" pkey_index, "slid" source_lid, "sl" service_level,
            "dlid_path_bits" path_bits, "port_num" port, "marks" marks),
        fields!("roxidedv_cqe", Stamps, CQE_STAMPS; "ticks" ticks, "wallclock_ns" wallclock_ns),
    ];
    assert!(hold(facts.concat()));
}

#[test]
fn structures_and_flags_are_the_librarys() {
    let facts = [
        fields!("roxidedv_ring", RawRing, 0; "mapping" mapping, "mapping_size" mapping_size,
            "entries" entries, "producer" producer, "consumer" consumer, "state" state,
            "stride" stride, "slots" slots, "max_sge" max_sge, "max_inline" max_inline),
        fields!("roxidedv_device_attr", DeviceAttributes, 0; "clock_source" clock_source),
        values([
            ("sizeof(struct roxidedv_ring)", size_of::<RawRing>()),
            (
                "sizeof(struct roxidedv_device_attr)",
                size_of::<DeviceAttributes>(),
            ),
            ("ROXIDEDV_CLOCK_SOFTWARE", CLOCK_SOFTWARE as usize),
            ("ROXIDEDV_CLOCK_HARDWARE", CLOCK_HARDWARE as usize),
            ("ROXIDEDV_CQ_WITH_DIM", CQ_WITH_DIM as usize),
            ("ROXIDEDV_CQ_WITHOUT_DIM", CQ_WITHOUT_DIM as usize),
            ("ROXIDEDV_QP_MEMORY_DOORBELL", QP_MEMORY_DOORBELL as usize),
            ("ROXIDEDV_CQE_OWNER", CQE_OWNER.into()),
            ("ROXIDEDV_CQE_STAMP_CONVERTED", CQE_STAMP_CONVERTED.into()),
        ]),
    ];
    assert!(hold(facts.concat()));
}

#[test]
fn opcodes_are_libibverbs() {
    let operations = [
        ("RDMA_WRITE", Operation::Write(REMOTE)),
        (
            "RDMA_WRITE_WITH_IMM",
            Operation::WriteWithImmediate(REMOTE, [0; 4]),
        ),
        ("SEND", Operation::Send),
        ("SEND_WITH_IMM", Operation::SendWithImmediate([0; 4])),
        ("RDMA_READ", Operation::Read(REMOTE)),
        ("ATOMIC_CMP_AND_SWP", SWAP),
        ("ATOMIC_FETCH_AND_ADD", Operation::FetchAdd(REMOTE, 0)),
        ("LOCAL_INV", Operation::Invalidate(0)),
        ("BIND_MW", Operation::Bind(BIND)),
        ("SEND_WITH_INV", Operation::SendWithInvalidate(0)),
        ("FLUSH", FLUSH),
        ("ATOMIC_WRITE", Operation::AtomicWrite(REMOTE, [0; 8])),
    ];
    let facts = operations.map(|(name, operation)| {
        let head: SendHead = entry_of(operation).read(0);
        (format!("IBV_WR_{name}"), head.opcode as usize)
    });
    assert!(hold(facts.into()));
}

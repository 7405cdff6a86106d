// SPDX-License-Identifier: GPL-2.0

//! Sets the options of `compat.rs` from the declarations in libibverbs' private interface.

use std::error::Error;
use std::{env, fs};

/// Each option, and the function and argument that it stands for.
const PROBES: [(&str, &str, &str); 2] = [
    ("has_fd_arr", "ibv_cmd_get_context", "fd_arr"),
    ("has_prov_attr", "ibv_cmd_create_cq_ex", "prov_attr"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::var("RDMA_CORE_BINDINGS").map_err(|_| "build the provider with build.sh")?;
    println!("cargo::rerun-if-env-changed=RDMA_CORE_BINDINGS");
    println!("cargo::rerun-if-changed={path}");
    let bindings = fs::read_to_string(path)?;
    for (option, function, argument) in PROBES {
        let (arguments, _) = (bindings.split_once(&format!("fn {function}(")))
            .and_then(|(_, rest)| rest.split_once(';'))
            .ok_or(format!("libibverbs has no {function}"))?;
        println!("cargo::rustc-check-cfg=cfg({option})");
        if arguments.contains(&format!("{argument}:")) {
            println!("cargo::rustc-cfg={option}");
        }
    }
    Ok(())
}

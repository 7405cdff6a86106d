// SPDX-License-Identifier: GPL-2.0

//! `--check`: what keeps this host from connecting.

use crate::links::Link;
use anyhow::{anyhow, bail, ensure, Context, Result};
use rustix::net::sockopt::{ip_mtu, ipv6_mtu};
use rustix::process::{geteuid, getrlimit, Resource};
use std::fs::File;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

const PORT: u16 = 4791;

/// A BTH for QP 0, which RoCE does not have, and an ICRC. A device counts it and drops it.
const PROBE: [u8; 16] = [0; 16];

/// How often, and how many times, to look for what a probe has caused.
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
const PROBE_LOOKS: u32 = 20;

/// Debian's default, which is enough for the stock tools.
const LEAST_LOCKED_BYTES: u64 = 8 << 20;

/// The most that RoCE's headers add to a payload, as the kernel's `iboe_get_mtu` reckons it.
const HEADERS: u32 = 96;

#[derive(Default)]
struct Report {
    failures: u32,
}

impl Report {
    /// Prints the outcome of one check, and says whether it passed.
    fn add(&mut self, topic: &str, outcome: Result<String>) -> bool {
        match &outcome {
            Ok(found) => println!("ok    {topic}: {found}"),
            Err(why) => println!("FAIL  {topic}: {why:#}"),
        }
        self.failures += u32::from(outcome.is_err());
        outcome.is_ok()
    }

    fn skip(topic: &str, why: &str) {
        println!("skip  {topic}: {why}");
    }

    /// Only libibverbs knows whether one of its providers takes the device.
    fn add_provider(&mut self, link: &Link) {
        let open = link.device_file().and_then(|file| {
            let opened = File::options().read(true).write(true).open(&file);
            opened.with_context(|| format!("cannot open {}", file.display()))
        });
        let outcome = match (open, Command::new("ibv_devinfo").args(["-d", &link.name]).output()) {
            (Err(why), _) => Err(why),
            (_, Err(_)) => return Self::skip("provider", "it takes ibv_devinfo to try that"),
            (_, Ok(output)) if output.status.success() => Ok(format!("libibverbs opens {}", link.name)),
            _ => Err(anyhow!(
                "libibverbs has none for {}: install ibverbs-providers, or your distribution's rdma-core",
                link.name
            )),
        };
        self.add("provider", outcome);
    }

    /// Checks one link, which reaches the peer by `socket` if there is one.
    fn add_link(&mut self, link: &Link, socket: Option<&UdpSocket>) {
        self.add_provider(link);
        if !self.add("link", state(link)) {
            return;
        }
        let source = socket.and_then(|socket| Some(socket.local_addr().ok()?.ip()));
        let is_usable = |address: &IpAddr| match (source, address) {
            (Some(source), _) => source == *address,
            (None, IpAddr::V6(address)) => !address.is_unicast_link_local(),
            (None, IpAddr::V4(_)) => true,
        };
        let Some((index, address)) = link
            .gids()
            .into_iter()
            .find(|(_, address)| is_usable(address))
        else {
            let (name, netdev) = (&link.name, link.attribute("parent"));
            self.add(
                "GID",
                Err(anyhow!(
                    "{name} has none beyond its own link: give {netdev} an address"
                )),
            );
            return;
        };
        self.add(
            "GID",
            Ok(format!("{address} is index {index} of {}", link.name)),
        );
        let Ok(own) = UdpSocket::bind((address, 0)) else {
            return Self::skip(
                "MTU, port 4791",
                &format!("{} is in another network namespace", link.name),
            );
        };
        self.add("MTU", mtu(link, socket));
        self.add("port 4791", own_port(link, &own, address));
        if let Some(socket) = socket {
            self.add("port 4791", peer_port(socket));
        }
    }
}

fn module() -> Result<String> {
    ensure!(
        Path::new("/sys/module/roxide").exists(),
        "roxide is not loaded: modprobe roxide"
    );
    Ok("roxide is loaded".into())
}

fn locked_memory() -> Result<String> {
    match getrlimit(Resource::Memlock).current {
        _ if geteuid().is_root() => Ok("root has no limit".into()),
        None => Ok("there is no limit".into()),
        Some(bytes @ LEAST_LOCKED_BYTES..) => Ok(format!("{} MiB can be registered", bytes >> 20)),
        Some(bytes) => bail!(
            "only {} KiB can be registered: raise ulimit -l",
            bytes >> 10
        ),
    }
}

fn state(link: &Link) -> Result<String> {
    let (name, netdev) = (&link.name, link.attribute("parent"));
    ensure!(
        link.attribute("ports/1/state").ends_with("ACTIVE"),
        "{name} is down: bring {netdev} up and see that it has a carrier, or clear the fault rules"
    );
    Ok(format!("{name} is active on {netdev}"))
}

/// A socket that is connected to `peer`, and the link that has its source address.
fn route(links: &[Link], peer: IpAddr) -> Result<(UdpSocket, &Link)> {
    let any: IpAddr = match peer {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0))?;
    (socket.connect((peer, PORT))).with_context(|| format!("there is none to {peer}"))?;
    let source = socket.local_addr()?.ip();
    let link = (links
        .iter()
        .find(|link| link.gids().iter().any(|(_, gid)| *gid == source)))
    .with_context(|| {
        format!(
            "that to {peer} is from {source}, which is no link's GID: add a link on that netdev"
        )
    })?;
    Ok((socket, link))
}

fn path_mtu(ip_mtu: u32) -> Option<u32> {
    [4096, 2048, 1024, 512, 256]
        .into_iter()
        .find(|payload| payload + HEADERS <= ip_mtu)
}

fn mtu(link: &Link, socket: Option<&UdpSocket>) -> Result<String> {
    let netdev = link.attribute("parent");
    // /sys/class/net may be that of another namespace.
    let shown = Command::new("ip")
        .args(["-o", "link", "show", "dev", &netdev])
        .output()?;
    let shown = String::from_utf8_lossy(&shown.stdout);
    let own = shown
        .split_whitespace()
        .skip_while(|word| *word != "mtu")
        .nth(1);
    let own: u32 = (own.and_then(|word| word.parse().ok()))
        .with_context(|| format!("ip does not show {netdev}"))?;
    let offered =
        path_mtu(own).with_context(|| format!("that of {netdev}, {own}, is too small for RoCE"))?;
    if let Some(socket) = socket {
        let routed = if socket.peer_addr()?.is_ipv4() {
            ip_mtu(socket)
        } else {
            ipv6_mtu(socket)
        }?;
        let carried = path_mtu(routed).unwrap_or(0);
        ensure!(
            carried >= offered,
            "{} offers a path MTU of {offered}, but the route's MTU of {routed} carries {carried}: \
             lower that of {netdev}",
            link.name
        );
    }
    Ok(format!("{own} on {netdev} gives a path MTU of {offered}"))
}

/// Sends the link a datagram through this host's firewall, and sees whether it counts it.
fn own_port(link: &Link, socket: &UdpSocket, address: IpAddr) -> Result<String> {
    let count = || link.attribute("ports/1/hw_counters/misdirected_pkts");
    let before = count();
    (socket.send_to(&PROBE, (address, PORT)))
        .context("this host's firewall refuses to send to it")?;
    let has_arrived = (0..PROBE_LOOKS).any(|_| {
        sleep(PROBE_INTERVAL);
        count() != before
    });
    ensure!(has_arrived, "a datagram from this host did not reach {}: bring lo up, and open UDP port 4791 in the firewall", link.name);
    Ok(format!("a datagram from this host reaches {}", link.name))
}

/// A RoCE device says nothing to the probe, so only a refusal can be seen.
fn peer_port(socket: &UdpSocket) -> Result<String> {
    let peer = socket.peer_addr()?.ip();
    (socket.send(&PROBE))
        .with_context(|| format!("this host's firewall refuses to send to {peer}"))?;
    socket.set_read_timeout(Some(PROBE_INTERVAL * PROBE_LOOKS))?;
    match socket.recv(&mut [0]) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            bail!("{peer} refuses it: add a link there, and open UDP port 4791 in its firewall")
        }
        Err(error) if error.kind() != ErrorKind::WouldBlock => {
            Err(error).context(format!("{peer} cannot be reached"))
        }
        _ => Ok(format!(
            "{peer} does not refuse it, though a firewall may drop it in silence"
        )),
    }
}

pub fn run(peer: Option<IpAddr>) -> Result<u8> {
    let (mut report, links) = (Report::default(), Link::all());
    report.add("module", module());
    report.add("locked memory", locked_memory());
    match peer.map(|peer| (peer, route(&links, peer))) {
        _ if links.is_empty() => {
            report.add(
                "link",
                Err(anyhow!(
                    "there is none: rdma link add rox0 type roxide netdev eth0"
                )),
            );
        }
        Some((peer, Ok((socket, link)))) => {
            report.add("route", Ok(format!("{} leads to {peer}", link.name)));
            report.add_link(link, Some(&socket));
        }
        unrouted => {
            match unrouted {
                Some((_, route)) => drop(report.add("route", route.map(|_| String::new()))),
                None => Report::skip("route", "name a peer's address after --check"),
            }
            links.iter().for_each(|link| report.add_link(link, None));
        }
    }
    Ok(u8::from(report.failures != 0))
}

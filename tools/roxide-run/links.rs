// SPDX-License-Identifier: GPL-2.0

//! This machine's roxide links, as sysfs shows them.

use anyhow::{Context, Result};
use std::fs;
use std::net::{IpAddr, Ipv6Addr};
use std::path::{Path, PathBuf};

/// The text of a file in sysfs, or nothing if it cannot be read.
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

/// What a folder holds, in order. One that is absent holds nothing.
pub fn list(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub struct Link {
    pub name: String,
    folder: PathBuf,
}

impl Link {
    pub fn all() -> Vec<Self> {
        let link = |folder: PathBuf| Self {
            name: folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into(),
            folder,
        };
        (list("/sys/class/infiniband").into_iter().map(link))
            .filter(|link| link.attribute("hca_type") == "roxide")
            .collect()
    }

    pub fn attribute(&self, name: &str) -> String {
        read(self.folder.join(name))
    }

    /// Its file in `/dev/infiniband`.
    pub fn device_file(&self) -> Result<PathBuf> {
        let is_own = |folder: &PathBuf| read(folder.join("ibdev")) == self.name;
        let folder = list("/sys/class/infiniband_verbs").into_iter().find(is_own);
        let name = folder.as_deref().and_then(Path::file_name);
        let name =
            name.with_context(|| format!("{} has no device file: modprobe ib_uverbs", self.name))?;
        Ok(Path::new("/dev/infiniband").join(name))
    }

    /// Its GIDs, each with its index.
    pub fn gids(&self) -> Vec<(u32, IpAddr)> {
        let gid = |file: PathBuf| {
            let address: Ipv6Addr = read(&file).parse().ok()?;
            let index = file.file_name()?.to_str()?.parse().ok()?;
            (!address.is_unspecified()).then(|| (index, address.to_canonical()))
        };
        let mut gids: Vec<_> = (list(self.folder.join("ports/1/gids"))
            .into_iter()
            .filter_map(gid))
        .collect();
        gids.sort();
        gids
    }
}

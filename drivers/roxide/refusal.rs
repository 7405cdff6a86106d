// SPDX-License-Identifier: GPL-2.0

//! Runs a control verb under the fault rules, and logs the causes that its error number implies. A
//! check that has values to show logs them itself.

use crate::limits::{
    MAX_DM_SIZE, MAX_GROUPS, MAX_GROUP_MEMBERS, MAX_MODERATION_COUNT, MAX_OBJECTS,
};
use crate::owner::Owner;
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kext::compat::EOPNOTSUPP;
use rules::Verb;

/// Runs a verb that has no QP.
pub(crate) fn run<T>(owner: &Owner, verb: Verb, body: impl FnOnce() -> Result<T>) -> Result<T> {
    run_on(owner, verb, fmt!(""), body)
}

/// The same, with the `arguments` to log if it fails.
pub(crate) fn run_on<T>(
    owner: &Owner,
    verb: Verb,
    arguments: Arguments<'_>,
    body: impl FnOnce() -> Result<T>,
) -> Result<T> {
    owner.admit(verb, None)?;
    body().inspect_err(|error| explain(owner, verb, arguments, *error))
}

#[cold]
pub(crate) fn explain(owner: &Owner, verb: Verb, arguments: Arguments<'_>, error: Error) {
    use Verb::*;
    let say = |why: Arguments<'_>| owner.explain(fmt!("{}{arguments}: {why}", verb.name()));
    match (verb, error) {
        (RegMr | ReregMr, ENOMEM) => say(fmt!(
            "it is over the locked-memory limit (ulimit -l), or memory is short"
        )),
        (RegMr | ReregMr, EPERM) => say(fmt!("the locked-memory limit (ulimit -l) is zero")),
        (RegMr | ReregMr, EFAULT) => {
            say(fmt!("part of it is not mapped, or not with those rights"))
        }
        (RegMr | ReregMr, EINVAL) => say(fmt!(
            "it is empty or too long for this machine, or is implicit with IBV_ACCESS_HUGETLB"
        )),
        (AllocDm, EINVAL) => say(fmt!(
            "its length and alignment must be from 1 to {MAX_DM_SIZE} bytes"
        )),
        (AllocDm, ENOMEM) => say(fmt!(
            "too little of the device's {MAX_DM_SIZE} bytes is free, or memory is short"
        )),
        (RegDmMr, EINVAL) => say(fmt!("device memory cannot be paged on demand")),
        (ReregMr, EACCES) => say(fmt!(
            "it would add a right to write to shared pages that are no longer mapped"
        )),
        (ReregMr, EBUSY) => say(fmt!("a window is bound to the region")),
        (AdviseMr, EFAULT) => say(fmt!(
            "the key, range, rights or PD is wrong, or part of it is not mapped"
        )),
        (AdviseMr, EINVAL) => say(fmt!("the region lacks IBV_ACCESS_ON_DEMAND")),
        (ResizeCq, EINVAL) => say(fmt!("the CQ holds more completions than that")),
        (ModifyCq, EINVAL) => say(fmt!("cq_count may be {MAX_MODERATION_COUNT} at most")),
        (ModifySrq, EINVAL) => say(fmt!("max_wr is below srq_limit, or below what is posted")),
        (AttachMcast, EEXIST) => say(fmt!("the QP is in that group already")),
        (AttachMcast, ENOMEM) => say(fmt!(
            "there may be {MAX_GROUPS} groups, of {MAX_GROUP_MEMBERS} QPs each"
        )),
        (CreateAh, ENOMEM | EBUSY) => {
            say(fmt!("the device has max_ah of them, or memory is short"))
        }
        (_, ENOMEM) => say(fmt!(
            "memory is short, or the device has its limit of {MAX_OBJECTS} or fewer"
        )),
        // `Owner::resolve` and `Mr::import` have said why.
        (CreateAh, _) | (RegDmabufMr, EOPNOTSUPP) => {}
        (_, EOPNOTSUPP) => say(fmt!(
            "its type, a flag or the provider's data is not supported"
        )),
        _ => say(fmt!("it failed with {error:?}")),
    }
}

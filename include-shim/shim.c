// SPDX-License-Identifier: GPL-2.0
/*
 * Wrappers for the kernel's inlines and macros, which Rust cannot call. As with
 * rust/helpers in the kernel, bindgen reads this file too. A wrapper with no
 * comment does what its namesake does.
 */

#include "sync.c"
#include "debugfs.c"
#include "memory.c"
#include "netdev.c"
#include "udp.c"
#include "umem.c"
#include "verbs.c"

#include "trace.h"

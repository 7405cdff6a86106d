// SPDX-License-Identifier: GPL-2.0
/* Defines the events of trace.h, which only roxide.ko links. */

#define CREATE_TRACE_POINTS
#define CREATE_RUST_TRACE_POINTS
#include "trace.h"

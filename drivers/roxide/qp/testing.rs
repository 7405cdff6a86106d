// SPDX-License-Identifier: GPL-2.0

//! What a QP does while it has fault rules or is in strict mode. The rest of the time it has no
//! [`super::test_state::Testing`], and the data path only checks for that.
//!
//! | module | job |
//! |---|---|
//! | `slots` | Frees the slots of the send queue as late as a card does. |
//! | `checks` | The mistakes that show in a request or its buffers. |
//! | `gate` | Keeps each new request from the transport until its time has come. |
//! | `placement` | Stores the bytes of a WRITE out of order. |
//! | `filter` | Applies the rules to each packet that arrives. |

mod checks;
mod filter;
mod gate;
mod placement;
mod slots;

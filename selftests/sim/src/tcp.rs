// SPDX-License-Identifier: GPL-2.0

//! A model of a TCP flow by RFC 9438, with perfect knowledge of its losses a round trip after each.

use roce::Instant;

/// Its payload in each packet, and that with the TCP header's excess over UDP's.
pub(crate) const MSS: u64 = 1448;
pub(crate) const SEGMENT: usize = 1472;

pub(crate) struct Tcp {
    window: f64,
    in_flight: u32,
    /// The window before the latest cut, and the time of that.
    cut: Option<(f64, Instant)>,
    reno: f64,
    pub(crate) delivered: u64,
}

impl Tcp {
    pub(crate) fn new() -> Self {
        Self {
            window: 10.0,
            in_flight: 0,
            cut: None,
            reno: 0.0,
            delivered: 0,
        }
    }

    /// Takes room for one packet, if there is any.
    pub(crate) fn send(&mut self) -> bool {
        let has_room = f64::from(self.in_flight + 1) <= self.window;
        self.in_flight += u32::from(has_room);
        has_room
    }

    pub(crate) fn on_answer(&mut self, now: Instant, sent_at: Instant, is_lost: bool) {
        self.in_flight -= 1;
        self.delivered += if is_lost { 0 } else { MSS };
        match self.cut {
            Some((_, at)) if sent_at <= at => {}
            _ if is_lost => {
                self.cut = Some((self.window, now));
                self.window = (0.7 * self.window).max(2.0);
                self.reno = self.window;
            }
            None => self.window += 1.0,
            Some((plateau, at)) => {
                let time = now.since(at) as f64 / 1e9 - (plateau * 0.3 / 0.4).cbrt();
                self.reno += if self.reno < plateau { 0.53 } else { 1.0 } / self.window;
                self.window = (plateau + 0.4 * time.powi(3)).max(self.reno);
            }
        }
    }
}

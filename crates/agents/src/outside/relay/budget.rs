//! Lets a request through only if the run's budgets cover the most that it can take.

use std::io;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use datapalate_records::Quota;
use reqwest::StatusCode;

use super::policy::Operation;
use super::{Forward, Shared, decline};
use crate::allowance::Room;
use crate::price::{FEWEST_BYTES_PER_TOKEN, Tokens};

const PAUSE: Duration = Duration::from_millis(50);

/// Keeps a request's share of the budgets from others, until it is dropped.
pub struct Reservation<'a> {
    shared: &'a Shared,
    amounts: [u64; 3],
    pub room: Option<Room>,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let reserved = &mut self.shared.seen().reserved;
        *reserved = std::array::from_fn(|at| reserved[at] - self.amounts[at]);
    }
}

impl Shared {
    /// Near a budget's end, requests take turns, so that each has all that is left.
    pub(super) fn reserve(&self, forward: &mut Forward) -> Result<Option<Reservation<'_>>, Quota> {
        if forward.operation != Operation::Reply {
            return Ok(None);
        }
        let most = forward.tokens(FEWEST_BYTES_PER_TOKEN);
        loop {
            let mut seen = self.seen();
            let ([input, cached, output, cache_write], [open, open_input, open_output]) =
                (seen.counts, seen.reserved);
            let left = self.allowance.less(Tokens { input, cached, cache_write, output });
            let room = match (seen.replies + open) as f64 >= self.most_replies {
                true => Err(Quota::Messages),
                false => left.less_at_worst(open_input, open_output).room(most),
            };
            if open == 0 || matches!(room, Ok(None)) {
                let room =
                    room?.map(|room| Room { tokens: forward.lower_limit(room.tokens), ..room });
                let amounts = [1, most, room.map_or(Room::LONGEST, |room| room.tokens).into()];
                seen.reserved = std::array::from_fn(|at| seen.reserved[at] + amounts[at]);
                return Ok(Some(Reservation { shared: self, amounts, room }));
            }
            drop(seen);
            thread::sleep(PAUSE);
        }
    }

    pub(super) fn refuse_for(&self, quota: Quota, client: &TcpStream) -> io::Result<()> {
        self.seen().exhausted = Some(quota);
        let message = format!("the run's budget of `{}` does not cover this request", quota.name());
        decline(client, StatusCode::BAD_REQUEST, &message)
    }
}

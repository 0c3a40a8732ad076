//! How many programs run at once.

use std::sync::OnceLock;

use tokio::sync::{Semaphore, SemaphorePermit, watch};

/// A program takes 110 to 140 MiB at its start, and grows with its conversation.
const BYTES_PER_SEAT: u64 = 256 << 20;
/// For a system that does not say.
const USUAL_MEMORY: u64 = 8 << 30;
const CONTAINER_LIMITS: [&str; 2] =
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// One seat for each process that half of the machine's memory holds.
#[derive(Default)]
pub(super) struct Seats {
    /// With their number. They are counted when the first is wanted.
    free: OnceLock<(Semaphore, usize)>,
    crowd: watch::Sender<Crowd>,
}

#[derive(Default)]
struct Crowd {
    /// Steps that want a seat.
    queueing: usize,
    /// Seated steps that wait for a tool.
    resting: usize,
}

/// One step's place in a count of the crowd.
struct Counted<'a>(&'a Seats, fn(&mut Crowd) -> &mut usize);

impl Seats {
    pub(super) async fn take(&self) -> Option<SemaphorePermit<'_>> {
        let _queueing = Counted::new(self, |crowd| &mut crowd.queueing);
        self.free().0.acquire().await.ok()
    }

    /// For a seated step to await while its tool runs. Returns when every seated step is waiting so,
    /// and another wants a seat: that may be the very child that they wait for.
    pub(super) async fn gridlock(&self) {
        let (_resting, seats) = (Counted::new(self, |crowd| &mut crowd.resting), self.free().1);
        let mut crowd = self.crowd.subscribe();
        let _ = crowd.wait_for(|crowd| crowd.queueing > 0 && crowd.resting >= seats).await;
    }

    fn free(&self) -> &(Semaphore, usize) {
        self.free.get_or_init(|| seats_in(memory()))
    }
}

impl<'a> Counted<'a> {
    fn new(seats: &'a Seats, count: fn(&mut Crowd) -> &mut usize) -> Self {
        seats.crowd.send_modify(|crowd| *count(crowd) += 1);
        Self(seats, count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.crowd.send_modify(|crowd| *self.1(crowd) -= 1);
    }
}

fn seats_in(memory: u64) -> (Semaphore, usize) {
    let seats = usize::try_from(memory / 2 / BYTES_PER_SEAT).unwrap_or(1).max(1);
    (Semaphore::new(seats), seats)
}

/// In bytes: the machine's memory, or its container's if that is less.
fn memory() -> u64 {
    let read = |path| std::fs::read_to_string(path).ok();
    let installed = read("/proc/meminfo").and_then(|info| {
        info.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    let limits = CONTAINER_LIMITS.into_iter().filter_map(|path| read(path)?.trim().parse().ok());
    limits.fold(installed.map_or(USUAL_MEMORY, |kib| kib << 10), u64::min)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn parents_that_hold_every_seat_are_asked_to_make_room() {
        let seats = Seats { free: seats_in(1 << 30).into(), ..Seats::default() };
        let (first, _second) = (seats.take().await, seats.take().await);
        let mut child = pin!(seats.take());
        assert!(poll!(&mut child).is_pending());

        let mut first_waits = pin!(seats.gridlock());
        assert!(poll!(&mut first_waits).is_pending(), "the second may yet finish");
        assert!(poll!(pin!(seats.gridlock())).is_ready());
        drop(first);
        assert!(poll!(&mut child).is_ready());
    }

    #[test]
    fn the_smallest_machine_has_a_seat() {
        assert_eq!([1 << 20, 16 << 30].map(|memory| seats_in(memory).1), [1, 32]);
    }
}

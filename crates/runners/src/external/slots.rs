//! Limits how many programs run at once, by the machine's memory.

use sysinfo::{MemoryRefreshKind, System};
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit, watch};

/// A program takes 110 to 140 MiB at its start, and grows with its conversation.
const BYTES_PER_SLOT: u64 = 256 << 20;
/// Assumed if the system does not report its memory.
const DEFAULT_MEMORY: u64 = 8 << 30;

/// One slot for each process that fits in half of the memory.
#[derive(Default)]
pub(super) struct ProcessSlots {
    /// Sized when the first slot is wanted.
    pool: OnceCell<Pool>,
    demand: watch::Sender<Demand>,
}

struct Pool {
    free: Semaphore,
    size: usize,
}

#[derive(Default)]
struct Demand {
    /// Steps that wait for a slot.
    queued: usize,
    /// Steps that hold a slot and wait for a tool.
    idle: usize,
}

/// Adds one to a field of [`Demand`] until it is dropped.
struct CountGuard<'a> {
    demand: &'a watch::Sender<Demand>,
    field: fn(&mut Demand) -> &mut usize,
}

impl ProcessSlots {
    pub(super) async fn acquire(&self) -> Option<SemaphorePermit<'_>> {
        let _queued = CountGuard::new(&self.demand, |demand| &mut demand.queued);
        self.pool().await.free.acquire().await.ok()
    }

    /// Returns when every slot is held by a step that waits for a tool, and another step is queued.
    ///
    /// A step awaits this while its tool runs, and then gives up its slot: the queued step may be the
    /// child that it waits for.
    pub(super) async fn deadlocked(&self) {
        let _idle = CountGuard::new(&self.demand, |demand| &mut demand.idle);
        let size = self.pool().await.size;
        let mut demand = self.demand.subscribe();
        let _ = demand.wait_for(|demand| demand.queued > 0 && demand.idle >= size).await;
    }

    async fn pool(&self) -> &Pool {
        self.pool.get_or_init(|| muleteer_os::blocking(|| Pool::within(memory()))).await
    }
}

impl Pool {
    fn within(memory: u64) -> Self {
        let size = usize::try_from(memory / 2 / BYTES_PER_SLOT).unwrap_or(1).max(1);
        Self { free: Semaphore::new(size), size }
    }
}

impl<'a> CountGuard<'a> {
    fn new(demand: &'a watch::Sender<Demand>, field: fn(&mut Demand) -> &mut usize) -> Self {
        demand.send_modify(|demand| *field(demand) += 1);
        Self { demand, field }
    }
}

impl Drop for CountGuard<'_> {
    fn drop(&mut self) {
        self.demand.send_modify(|demand| *(self.field)(demand) -= 1);
    }
}

/// The machine's memory in bytes, or the container's limit if that is less.
fn memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    match system.total_memory() {
        // `cgroup_limits` panics if the total is unknown.
        0 => DEFAULT_MEMORY,
        total => system.cgroup_limits().map_or(total, |limits| limits.total_memory),
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn parents_that_hold_every_slot_are_asked_to_make_room() {
        let slots = ProcessSlots { pool: Pool::within(1 << 30).into(), ..ProcessSlots::default() };
        let (first, _second) = (slots.acquire().await, slots.acquire().await);
        let mut child = pin!(slots.acquire());
        assert!(poll!(&mut child).is_pending());

        let mut first_waits = pin!(slots.deadlocked());
        assert!(poll!(&mut first_waits).is_pending(), "the second may yet finish");
        assert!(poll!(pin!(slots.deadlocked())).is_ready());
        drop(first);
        assert!(poll!(&mut child).is_ready());
    }

    #[test]
    fn the_smallest_machine_has_a_slot() {
        assert_eq!([1 << 20, 16 << 30].map(|memory| Pool::within(memory).size), [1, 32]);
    }
}

//! A QuickJS runtime that obeys a [`Guard`].
//!
//! At its own memory limit QuickJS may have no room for an error, and then throws a bare `null`
//! that a script can catch. With an allocator of our own, running out is final and has a place.
#![expect(
    unsafe_code,
    reason = "rquickjs has no safe way to write an allocator, or to act in an interrupt"
)]

use std::ptr;
use std::rc::Rc;

use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::{Context, Runtime, qjs};

use super::guard::{Guard, StopReason};

/// rquickjs takes a larger limit to mean none.
const SCRIPT_STACK_BYTES: usize = 16 << 20;

/// Room for a stopped script to build its last error.
const RESERVE_BYTES: usize = 1 << 20;

/// An operation that allocates this much is slow enough to be worth a check of the time limit.
const LARGE_BLOCK_BYTES: usize = 64 << 10;

pub(super) fn start(guard: &Rc<Guard>) -> rquickjs::Result<Context> {
    let runtime = Runtime::new_with_alloc(Heap { guard: Rc::clone(guard), used: 0 })?;
    runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
    let context = Context::full(&runtime)?;
    let (guard, raw_runtime) = (Rc::clone(guard), context.get_runtime_ptr());
    runtime.set_interrupt_handler(Some(Box::new(move || {
        let must_stop = guard.poll();
        if must_stop {
            // `new Promise(...)` swallows even an interruption, so a loop around it would go on for
            // ever. With no stack left, the script cannot call it again.
            // SAFETY: the runtime is alive, since it is the caller, and this only sets two numbers.
            unsafe { qjs::JS_SetMaxStackSize(raw_runtime, 1) };
        }
        must_stop
    })));
    Ok(context)
}

/// Gives a stopped script its stack back, so that its last error can be read.
pub(super) fn restore_stack(context: &Context) {
    context.runtime().set_max_stack_size(SCRIPT_STACK_BYTES);
}

struct Heap {
    guard: Rc<Guard>,
    used: usize,
}

impl Heap {
    /// Calls `allocate` for a block of `size` bytes in place of one of `old_size`, if there is room.
    fn grant(
        &mut self,
        size: usize,
        old_size: usize,
        allocate: impl FnOnce() -> *mut u8,
    ) -> *mut u8 {
        let (needed, limit) =
            ((self.used - old_size).saturating_add(size), self.guard.limits.memory_bytes);
        if needed > limit {
            self.guard.stop(StopReason::Memory);
        }
        // QuickJS counts operations between interrupts, however slow each one is.
        if needed > limit.saturating_add(RESERVE_BYTES)
            || (size >= LARGE_BLOCK_BYTES && self.guard.poll())
        {
            return ptr::null_mut();
        }
        let block = allocate();
        if !block.is_null() {
            // SAFETY: `RustAllocator` has just made this block.
            self.used = self.used - old_size + unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: every block is made, resized, measured and freed by `RustAllocator`, whose demands on
// the caller are ours. A refusal is a null pointer, and leaves an old block as it was.
unsafe impl Allocator for Heap {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.grant(size, 0, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.grant(count.saturating_mul(size), 0, || RustAllocator.calloc(count, size))
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        unsafe { self.grant(size, Self::usable_size(block), || RustAllocator.realloc(block, size)) }
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        unsafe {
            self.used -= Self::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        unsafe { RustAllocator::usable_size(block) }
    }
}

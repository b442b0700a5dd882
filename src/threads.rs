//! Doing two things at once.

/// Runs `beside` on a thread of its own while `here` runs on this one.
pub fn at_once<A: Send, B>(beside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (beside, here) = (scope.spawn(beside), here());
        let beside = beside.join();
        (
            beside.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            here,
        )
    })
}

//! Doing several things at once.

use std::sync::LazyLock;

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

/// `work` on each item, on as many threads as there are cores. The results keep their order.
pub fn each_at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    fn split<T: Sync, R: Send>(
        items: &[T],
        threads: usize,
        work: &(impl Fn(&T) -> R + Sync),
    ) -> Vec<R> {
        if threads < 2 || items.len() < 2 {
            return items.iter().map(work).collect();
        }
        let (first, second) = items.split_at(items.len() / 2);
        let half = |items| split(items, threads / 2, work);
        let (second, mut first) = at_once(|| half(second), || half(first));
        first.extend(second);
        first
    }
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    split(items, *CORES, &work)
}

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| loopdeck_fuzz::journal(bytes));

// Changing bytes seldom gives a line that parses, so whole lines are moved about too.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut lines = Vec::from_iter(data[..size].split_inclusive(|it| *it == b'\n'));
    let [from, to] = [8, 20].map(|shift| (seed >> shift) as usize % lines.len().max(1));
    match seed % 6 {
        _ if lines.is_empty() => return libfuzzer_sys::fuzzer_mutate(data, size, most),
        0 => drop(lines.remove(from)),
        1 => lines.insert(to, lines[from]),
        2 => lines.swap(from, to),
        _ => return libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
    let mut moved = lines.concat();
    moved.truncate(most.min(data.len()));
    data[..moved.len()].copy_from_slice(&moved);
    moved.len()
});

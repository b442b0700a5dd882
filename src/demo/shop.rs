//! The demo's project: a shop's till in POSIX sh, so that its tests need nothing installed.

use std::fs;
use std::path::Path;

use color_eyre::eyre::{Result, WrapErr};

macro_rules! files {
    ($($path:literal),*) => {
        [$(($path, include_str!(concat!("../../assets/demo/project/", $path)))),*]
    };
}

const FILES: [(&str, &str); 11] = files![
    "README.md",
    "till",
    "data/orders.txt",
    "data/stock.txt",
    "lib/invoice.sh",
    "lib/money.sh",
    "lib/orders.sh",
    "lib/report.sh",
    "lib/stock.sh",
    "tests/run",
    "tests/till_test.sh"
];

/// A file as the first commit has it; empty if it has none.
pub fn original(path: &str) -> &'static str {
    let file = FILES.iter().find(|(known, _)| *known == path);
    file.map_or("", |(_, text)| text)
}

pub fn write_files(folder: &Path) -> Result<()> {
    (FILES.iter()).try_for_each(|(path, text)| write(&folder.join(path), text))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    (path.parent().map_or(Ok(()), fs::create_dir_all))
        .and_then(|()| fs::write(path, text))
        .wrap_err_with(|| format!("cannot write {}", path.display()))
}

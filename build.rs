//! Links the program at a fixed address on Linux. Otherwise each runner and each guard gets its own
//! copy of every page that holds a pointer, which is half of a loop's memory.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

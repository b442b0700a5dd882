use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The lines that each seed of this kind writes, or with a minus those that it drops.
fn planted(path: &str, text: &str, defect: Defect) -> Vec<String> {
    let of_kind = seeds(path, text, |_| true)
        .into_iter()
        .filter(|it| it.defect == defect);
    let describe = |seed: Seed| match defect {
        Defect::DroppedGuard => format!(
            "-{}",
            Vec::from_iter(text[seed.bytes].split_whitespace()).join(" ")
        ),
        _ => seed
            .plant(text)
            .lines()
            .nth(seed.line as usize - 1)
            .unwrap()
            .trim()
            .to_owned(),
    };
    of_kind.map(describe).collect()
}

const PYTHON: &str = r#"def page(items, size):
    """Returns if a < b, or size == 0."""
    if size <= 0:  # never size == 0
        raise ValueError("size <= 0")

    last = len(items) - 1
    if last == 10:
        return None
    else:
        return items[0], [0], f(size=3)
"#;

#[test]
fn each_kind_is_planted_in_code_alone() {
    let planted = |defect| planted("a.py", PYTHON, defect);
    let flipped = ["if size > 0:  # never size == 0", "if last != 10:"];
    assert_eq!(planted(Defect::FlippedComparison), flipped);
    let shifted = [
        "if size < 0:  # never size == 0",
        "last = len(items)",
        "return items[1], [0], f(size=3)",
    ];
    assert_eq!(planted(Defect::OffByOne), shifted);
    let dropped = ["-if size <= 0: # never size == 0 raise ValueError(\"size <= 0\")"];
    assert_eq!(planted(Defect::DroppedGuard), dropped);
    let renamed = [
        "if sizes <= 0:  # never size == 0",
        "last = len(item) - 1",
        "if lasts == 10:",
        "return item[0], [0], f(size=3)",
    ];
    assert_eq!(planted(Defect::WrongName), renamed);
}

#[test]
fn guards_are_found_in_the_common_languages() {
    for (path, guard) in [
        ("a.rs", "if list.is_empty() {\n    return None;\n}\n"),
        ("a.go", "if err != nil {\n\treturn err\n}\n"),
        ("a.ts", "if (!user) return null;\n"),
        ("a.java", "if (n < 0)\n    throw new Error();\n"),
        ("a.rb", "return unless user\n"),
        ("a.rb", "if user.nil?\n  raise Missing\nend\n"),
        ("a.py", "if not rows:\r\n    return []\r\n"),
    ] {
        let text = format!("{guard}go(on)\n");
        let mut all = seeds(path, &text, |_| true).into_iter();
        let seed = all
            .find(|it| it.defect == Defect::DroppedGuard)
            .expect(guard);
        assert_eq!(seed.plant(&text), "go(on)\n");
    }
}

#[test]
fn types_lifetimes_markup_and_old_lines_are_left_alone() {
    let rust =
        "fn f<'a>(x: Vec<&'a u8>) -> bool {\n    /* a == b */ g('\"', \"c\n == d\") == x\n}\n";
    assert_eq!(
        planted("a.rs", rust, Defect::FlippedComparison),
        ["== d\") != x"]
    );
    assert!(seeds("a.rb", "class A < B\nend\n", |_| true).is_empty());
    assert!(seeds("a.py", PYTHON, |line| line == 2 || line == 4).is_empty());
    assert!(seeds("a.rs", "mod tests {\n    assert!(a == b);\n}\n", |_| true).is_empty());
    for (path, text) in [
        ("a.php", "# if a == b\n"),
        (
            "a.rb",
            "x = <<~SQL\n  if a == b\nSQL\n=begin\nif a == b\n=end\n",
        ),
        ("a.rs", "f(r#\"say \" a == b\"#);\n"),
    ] {
        assert_eq!(seeds(path, text, |_| true), [], "{text}");
    }
    assert!(is_code("src/a.go") && !is_code("tests/a.py") && !is_code("README.md"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_seed_changes_any_text_and_never_panics(
        parts in prop::collection::vec(prop::sample::select(&[
            "if ", "return", " == ", " < ", " + 1", "näme", " = ", "'", "\"", "\\", "/*", "*/", "//", "#", "\n", "    ", "{", "}", "(", ")", ":", "三",
        ][..]), 0..40),
        path in prop::sample::select(&["a.py", "a.rs", "a.js"][..]),
    ) {
        let text = parts.concat();
        for seed in seeds(path, &text, |_| true) {
            prop_assert_ne!(seed.plant(&text), text.as_str());
        }
    }
}

//! Task ids, which also name branches, refs and folders.

use crate::ids::TaskId;

const MAX_LENGTH: usize = 64;
const SLUG_LENGTH: usize = 32;

pub fn branch_for(id: &TaskId) -> String {
    format!("loopdeck/{id}")
}

/// Where one of a task's commits is pinned.
pub fn ref_for(id: &TaskId, name: &str) -> String {
    format!("refs/loopdeck/{id}/{name}")
}

/// An id that is safe as a folder, a ref and an argument.
pub fn check_id(id: &str) -> Result<(), String> {
    let fits = id.len() <= MAX_LENGTH
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !id.contains("..")
        && !id.ends_with('.')
        && !id.ends_with(".lock");
    match fits {
        true => Ok(()),
        false => Err(format!(
            "{id:?} cannot be a task id: use up to {MAX_LENGTH} letters, digits, '-', '_' or '.', starting with a letter or digit, as in a branch name"
        )),
    }
}

/// An id made of a title's first words, in any script. The caller makes it distinct.
pub fn slug(title: &str) -> String {
    let opening: String = title
        .chars()
        .take(200)
        .filter(|c| !"'’".contains(*c))
        .collect();
    let ascii = deunicode::deunicode_with_tofu(&opening, " ").to_ascii_lowercase();
    let mut slug = String::new();
    for word in ascii
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
    {
        if slug.is_empty() {
            slug.extend(word.chars().take(SLUG_LENGTH));
        } else if slug.len() + word.len() < SLUG_LENGTH {
            slug.push('-');
            slug.push_str(word);
        } else {
            break;
        }
    }
    if slug.is_empty() {
        "task".to_owned()
    } else {
        slug
    }
}

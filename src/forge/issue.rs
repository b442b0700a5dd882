//! Reading an issue.

use std::path::Path;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use serde::Deserialize;

use super::gh;
use crate::text::one_line;

/// Its title and body are a stranger's text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Issue {
    pub url: String,
    pub title: String,
    #[serde(default)]
    pub body: String,
}

/// `number_or_url` is "12" or "#12" in the checkout's repository, or any issue's address.
pub fn issue(checkout: &Path, number_or_url: &str) -> Result<Issue> {
    let shown = one_line(number_or_url);
    let reference = reference(number_or_url)
        .ok_or_else(|| eyre!("\"{shown}\" is neither an issue's number nor its URL"))?;
    let args = ["issue", "view", reference, "--json", "url,title,body"];
    let issue: Issue =
        gh::json(checkout, &args).wrap_err_with(|| format!("cannot read issue {shown}"))?;
    if issue.url.rsplit('/').nth(1) == Some("pull") {
        bail!(
            "{shown} is a pull request, not an issue. To review its work, fetch its branch and use --branch"
        );
    }
    Ok(issue)
}

/// What to hand to gh; never anything that it could take for a flag.
fn reference(written: &str) -> Option<&str> {
    let is_number = |text: &str| !text.starts_with('+') && text.parse::<u32>().is_ok_and(|n| n > 0);
    let written = written.trim();
    if written.starts_with("https://") || written.starts_with("http://") {
        let url = written.split(['#', '?']).next()?.trim_end_matches('/');
        let mut parts = url.rsplit('/');
        let is_issue = is_number(parts.next()?) && matches!(parts.next()?, "issues" | "pull");
        return is_issue.then_some(url);
    }
    Some(written.trim_start_matches('#')).filter(|number| is_number(number))
}

#[cfg(test)]
mod tests {
    use super::reference;

    #[test]
    fn numbers_and_addresses_are_taken_as_people_paste_them() {
        let url = "https://github.com/shop/cart/issues/12";
        assert_eq!(reference(" #12 "), Some("12"));
        assert_eq!(reference(&format!("{url}/")), Some(url));
        assert_eq!(reference(&format!("{url}#issuecomment-5")), Some(url));
        for wrong in [
            "",
            "0",
            "-1",
            "--web",
            "twelve",
            "https://github.com/shop/cart",
        ] {
            assert_eq!(reference(wrong), None, "{wrong}");
        }
    }
}

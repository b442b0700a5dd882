//! Literal search in lines of any bytes. Case matters only if the query has a capital.

use std::ops::Range;

pub struct Query {
    pub text: String,
    ignores_case: bool,
}

impl Query {
    pub fn new(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self {
            text: text.to_owned(),
            ignores_case: !text.contains(char::is_uppercase),
        })
    }

    /// The hits that start in `within`, in order.
    pub fn hits<'a>(
        &'a self,
        line: &'a [u8],
        within: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let starts = within.start..within.end.min(line.len());
        starts.filter_map(|at| Some(at..at + self.length_at(&line[at..])?))
    }

    pub fn first(&self, line: &[u8]) -> Option<usize> {
        self.hits(line, 0..line.len()).next().map(|hit| hit.start)
    }

    fn length_at(&self, rest: &[u8]) -> Option<usize> {
        let wanted = self.text.as_bytes();
        if !self.ignores_case {
            return rest.starts_with(wanted).then_some(wanted.len());
        }
        if self.text.is_ascii() {
            let found = rest.get(..wanted.len())?.eq_ignore_ascii_case(wanted);
            return found.then_some(wanted.len());
        }
        self.text.chars().try_fold(0, |length, wanted| {
            let window = &rest[length..rest.len().min(length + 4)];
            let found = window.utf8_chunks().next()?.valid().chars().next()?;
            (found.to_lowercase().eq([wanted])).then(|| length + found.len_utf8())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Query;

    #[test]
    fn a_capital_makes_case_matter() {
        let first = |query: &str, line: &[u8]| Query::new(query).unwrap().first(line);
        assert_eq!(first("retry", b"\xff MAX_RETRY"), Some(6));
        assert_eq!(first("Retry", b"retry Retry"), Some(6));
        assert_eq!(first("été", "un ÉTÉ".as_bytes()), Some(3));
        assert_eq!(first("été", b"\xc3"), None);
    }
}

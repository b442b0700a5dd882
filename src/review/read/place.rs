//! Files and lines, as reviewers write them.

use crate::review::report::Report;

pub type Place = (String, Option<u32>);

impl Report {
    /// Makes the paths under `root`, the reviewed worktree, relative to it.
    pub fn relative_to(&mut self, root: &str) {
        let root = format!("{}/", root.trim_end_matches('/'));
        for finding in self.findings.iter_mut().chain(&mut self.repairs) {
            if let Some(inside) = finding
                .file
                .as_ref()
                .and_then(|file| file.strip_prefix(&root))
            {
                finding.file = Some(inside.to_owned());
            }
        }
    }
}

/// The path in a `file:` URI or a relative one.
pub fn from_uri(uri: &str) -> String {
    let path = ["file://localhost", "file://", "file:"]
        .iter()
        .find_map(|scheme| uri.strip_prefix(scheme));
    let mut pieces = path.unwrap_or(uri).split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok())
        {
            Some(byte) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes)
        .trim_start_matches("./")
        .to_owned()
}

/// Takes "./src/a.rs:12-15" or "src/a.rs#L12" apart.
pub fn split(place: &str) -> Place {
    let place = match place.starts_with("file:/") {
        true => from_uri(place),
        false => place.trim_matches('`').trim_start_matches("./").to_owned(),
    };
    let numbered = (place.match_indices([':', '#']))
        .find_map(|(at, _)| Some((place[..at].to_owned(), Some(line_number(&place[at + 1..])?))));
    numbered.unwrap_or((place, None))
}

/// The first line of "12", "L12" or "12-15".
pub fn line_number(text: &str) -> Option<u32> {
    let text = text.strip_prefix('L').unwrap_or(text);
    let digits = text.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok().filter(|line| *line > 0)
}

/// The first path with a line in running text, or else the first path.
pub fn find(text: &str) -> Option<Place> {
    let is_gap = |c: char| c.is_whitespace() || "`\"'“”‘’()[]<>,;*—（），：".contains(c);
    let tokens: Vec<&str> = text
        .split(is_gap)
        .filter(|token| !token.is_empty())
        .collect();
    let places = tokens.iter().enumerate().filter_map(|(at, token)| {
        let (file, line) = split(token.trim_end_matches(['.', ':', '!', '?']));
        let spelled_out = || match tokens[at + 1..] {
            ["line" | "lines" | "Line" | "Lines", number, ..]
            | ["at" | "on", "line" | "lines", number, ..] => line_number(number),
            [number, ..] if number.starts_with('L') => line_number(number),
            _ => None,
        };
        let line = line.or_else(spelled_out);
        is_path(&file, line.is_some()).then_some((file, line))
    });
    places.min_by_key(|(_, line)| line.is_none())
}

/// `name.ext` could as well be `object.field`, so it needs a folder, a line or a usual extension.
fn is_path(token: &str, has_line: bool) -> bool {
    const USUAL: &str = "c cc cpp cs css ex go h hpp html java js json jsx kt lua md php py rb rs scala sh sql \
                         swift toml ts tsx txt vue xml yaml yml zig";
    let name = token.rsplit('/').next().unwrap_or(token);
    if token.contains([':', '=', '{']) {
        return false;
    }
    let Some((_, extension)) = name.rsplit_once('.') else {
        return has_line && (token.contains('/') || name.ends_with("file"));
    };
    extension.starts_with(|c: char| c.is_ascii_alphabetic())
        && extension.chars().all(|c| c.is_ascii_alphanumeric())
        && (has_line || token.contains('/') || USUAL.split(' ').any(|usual| usual == extension))
}

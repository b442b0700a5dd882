//! Text files as people save them.

/// Reads UTF-8 or UTF-16, with or without a byte order mark, and ends every line with `\n`.
/// The error completes "the file ...".
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [1..=127, 0, 1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=127, 0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|_| "is not UTF-8 or UTF-16 text")?,
    };
    if text.contains('\0') {
        return Err("holds binary data");
    }
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, &'static str> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units)
        .ok()
        .filter(|_| odd.is_empty())
        .ok_or("is damaged UTF-16 text")
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn every_usual_encoding_reads_the_same() {
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(unit).collect()
        };
        for bytes in [
            "ab\n字\n".as_bytes().to_vec(),
            "\u{feff}ab\r\n字\r\n".as_bytes().to_vec(),
            wide("\u{feff}ab\r\n字\r\n", u16::to_le_bytes),
            wide("\u{feff}ab\r字\r", u16::to_be_bytes),
            wide("ab\n字\n", u16::to_le_bytes),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "ab\n字\n");
        }
    }

    #[test]
    fn binary_data_is_refused() {
        assert!(decode(b"\x89PNG\r\n").is_err());
        assert!(decode(b"abc\0def").is_err());
        assert!(decode(b"\xff\xfea").is_err());
    }
}

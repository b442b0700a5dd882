//! Text files as people save them.

/// Reads UTF-8, or UTF-16 with a byte order mark, and ends every line with `\n`.
/// The error completes "the file ...".
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    match encoding_rs::UTF_8.decode(bytes) {
        (_, _, true) => Err("is not UTF-8 or UTF-16 text"),
        (text, ..) if text.contains('\0') => {
            Err("holds binary data, or UTF-16 with no byte order mark")
        }
        (text, ..) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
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
        ] {
            assert_eq!(decode(&bytes).unwrap(), "ab\n字\n");
        }
    }

    #[test]
    fn binary_data_is_refused() {
        assert!(decode(b"\x89PNG\r\n").is_err());
        assert!(decode(b"abc\0def").is_err());
        assert!(decode(b"\xff\xfea").is_err());
        assert!(decode(b"a\0b\0").unwrap_err().contains("byte order mark"));
    }
}

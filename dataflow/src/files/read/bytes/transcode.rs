//! Text in another encoding, as UTF-8. A byte that the encoding lacks is an error, and is not replaced.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

pub(super) struct Transcoded<R> {
    bytes: BufReader<R>,
    /// `None` after the end.
    decoder: Option<Decoder>,
    text: io::Cursor<Vec<u8>>,
}

impl<R: Read> Transcoded<R> {
    /// A byte-order mark overrules `encoding`.
    pub(super) fn new(bytes: R, encoding: &'static Encoding) -> Self {
        Self {
            bytes: BufReader::new(bytes),
            decoder: Some(encoding.new_decoder()),
            text: io::Cursor::default(),
        }
    }
}

impl<R: Read> Read for Transcoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let (Some(decoder), []) = (&mut self.decoder, self.text.fill_buf()?) {
            let bytes = self.bytes.fill_buf()?;
            let (mut text, is_last) = (vec![0; 3 * bytes.len() + 16], bytes.is_empty());
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            if let DecoderResult::Malformed(..) = result {
                let before = String::from_utf8_lossy(
                    text[..written].rsplit(|&byte| byte == b'\n').next().unwrap_or_default(),
                );
                let name = decoder.encoding().name();
                return Err(io::Error::other(format!(
                    "it has bytes that are not {name} after \"{before:.60}\"; name its true `encoding`"
                )));
            }
            text.truncate(written);
            self.bytes.consume(read);
            self.text = io::Cursor::new(text);
            self.decoder.take_if(|_| is_last);
        }
        self.text.read(out)
    }
}

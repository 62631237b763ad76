//! Lines from a file or a pipe of any length, read on a thread of their own.

use anyhow::Context;
use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use tokio::sync::mpsc;

/// Lines by number. A line that cannot be a message is an error that says why.
type Batch = Vec<(u64, Result<Bytes, String>)>;
type Input = Box<dyn Read + Send>;

pub(super) fn open(path: Option<&Path>) -> anyhow::Result<Input> {
    let Some(path) = path.filter(|path| *path != Path::new("-")) else {
        if io::IsTerminal::is_terminal(&io::stdin()) {
            crate::output::note("Type one message a line; Ctrl-D ends.");
        }
        return Ok(Box::new(io::stdin()));
    };
    anyhow::ensure!(!path.is_dir(), "cannot read {}: it is a folder", path.display());
    Ok(Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?))
}

pub(super) struct Lines(mpsc::Receiver<Batch>);

impl Lines {
    /// Bytes pass unchanged, unless a byte-order mark announces UTF-16.
    pub(super) fn read(input: Input, longest: usize) -> Self {
        let (batches, receiver) = mpsc::channel(4);
        std::thread::spawn(move || {
            let text =
                DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
            split(BufReader::with_capacity(1 << 16, text), longest, &batches);
        });
        Self(receiver)
    }

    pub(super) async fn next(&mut self) -> Option<Batch> {
        self.0.recv().await
    }
}

fn split(mut input: impl BufRead, longest: usize, batches: &mpsc::Sender<Batch>) {
    let mut splitter = Splitter::new(longest);
    loop {
        // One batch for each read, so that what a slow writer has written never waits for more.
        let read = match input.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => {
                let problem = format!("cannot read on from here: {error}");
                break drop(batches.blocking_send(vec![(splitter.ended + 1, Err(problem))]));
            }
            Ok([]) => break drop(batches.blocking_send(splitter.feed(b"\n"))),
            Ok(read) => read,
        };
        let length = read.len();
        if batches.blocking_send(splitter.feed(read)).is_err() {
            break;
        }
        input.consume(length);
    }
}

/// Ends a line at LF, CRLF or CR, wherever the reads happen to fall.
struct Splitter {
    longest: usize,
    /// Of a line that is too long, only enough is kept to tell so.
    line: Vec<u8>,
    ended: u64,
    follows_cr: bool,
}

impl Splitter {
    fn new(longest: usize) -> Self {
        Self { longest, line: Vec::new(), ended: 0, follows_cr: false }
    }

    fn feed(&mut self, bytes: &[u8]) -> Batch {
        let mut batch = Batch::new();
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let followed_cr = std::mem::replace(&mut self.follows_cr, piece.ends_with(b"\r"));
            if followed_cr && piece == b"\n" {
                continue;
            }
            let ended = piece.strip_suffix(b"\n").or(piece.strip_suffix(b"\r"));
            let text = ended.unwrap_or(piece);
            self.line.extend(&text[..text.len().min(self.longest + 1 - self.line.len())]);
            if ended.is_none() {
                continue;
            }
            self.ended += 1;
            if self.line.len() > self.longest {
                let problem = format!("longer than the server's limit of {} bytes", self.longest);
                batch.push((self.ended, Err(problem)));
            } else if !self.line.trim_ascii().is_empty() {
                batch.push((self.ended, Ok(Bytes::copy_from_slice(&self.line))));
            }
            self.line.clear();
        }
        batch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_where_reads_fall() {
        let text = b"a\r\n\r\ntoo long\rb\r\rfour\n \nc\r\n";
        for size in 1..=text.len() {
            let mut splitter = Splitter::new(4);
            let lines = text.chunks(size).flat_map(|read| splitter.feed(read));
            let lines: Vec<_> = lines.map(|(number, line)| (number, line.ok())).collect();
            let line = |number, text: &'static str| (number, Some(Bytes::from(text)));
            assert_eq!(
                lines,
                [line(1, "a"), (3, None), line(4, "b"), line(6, "four"), line(8, "c")]
            );
        }
    }
}

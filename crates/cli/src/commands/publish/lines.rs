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

const BATCH: usize = 256;

pub(super) fn open(path: Option<&Path>) -> anyhow::Result<Input> {
    let Some(path) = path.filter(|path| *path != Path::new("-")) else {
        if io::IsTerminal::is_terminal(&io::stdin()) {
            crate::output::note("Type one message a line; Ctrl-D ends.");
        }
        return Ok(Box::new(io::stdin()));
    };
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

fn split(mut input: BufReader<impl Read>, longest: usize, batches: &mpsc::Sender<Batch>) {
    let (mut batch, mut number, mut bytes) = (Batch::new(), 0, 0);
    let mut line = Vec::new();
    loop {
        let mut add = |line: Result<&[u8], String>| {
            number += 1;
            if !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()) {
                batch.push((number, line.map(Bytes::copy_from_slice)));
            }
        };
        let read = next_line(&mut input, longest, &mut line);
        match &read {
            Ok(true) if line.len() > longest => {
                add(Err(format!("longer than the server's limit of {longest} bytes")))
            }
            // A carriage return alone also ends a line.
            Ok(true) => line.split(|byte| *byte == b'\r').for_each(|line| add(Ok(line))),
            Ok(false) => {}
            Err(error) => add(Err(format!("cannot read on from here: {error}"))),
        }
        bytes += line.len();
        let has_ended = !read.unwrap_or(false);
        // The next read may block, and what a slow writer has written must not wait for it.
        if has_ended || batch.len() >= BATCH || bytes >= longest || !input.buffer().contains(&b'\n')
        {
            bytes = 0;
            if batches.blocking_send(std::mem::take(&mut batch)).is_err() || has_ended {
                return;
            }
        }
    }
}

/// False at the end. Of a line that is too long, only enough is kept to tell so.
fn next_line(input: &mut impl BufRead, longest: usize, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    let read = input.by_ref().take(longest as u64 + 2).read_until(b'\n', line)?;
    if line.pop_if(|byte| *byte == b'\n').is_none() && read > longest {
        input.skip_until(b'\n')?;
    } else {
        line.pop_if(|byte| *byte == b'\r');
    }
    Ok(read > 0)
}

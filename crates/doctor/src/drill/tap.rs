//! A proxy between the user's worker and the server, which makes any worker slow.
//!
//! It notes each delivery and reply. Of the held attempt it drops the heartbeats and keeps the
//! verdict back, which to the server is a handler that runs past its deadline.

use super::receipts::{Event, Receipts};
use ackwise_delivery::{AckSubject, Reply};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

/// Above what a server takes for a control line or a message.
const LONGEST_LINE: u64 = 1 << 20;
const LARGEST_MESSAGE: usize = 64 << 20;

/// Serves until it is dropped, which closes every connection.
pub(super) async fn serve(
    listener: TcpListener,
    server: SocketAddr,
    receipts: Receipts,
) -> io::Error {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((worker, _)) => connections.spawn(relay(worker, server, receipts.clone())),
            Err(error) => return error,
        };
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(worker: TcpStream, server: SocketAddr, receipts: Receipts) -> io::Result<()> {
    let server = TcpStream::connect(server).await?;
    worker.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_worker, to_worker), (from_server, to_server)) =
        (worker.into_split(), server.into_split());
    let deliveries = deliveries(from_server, to_worker, &receipts);
    let mut replies = std::pin::pin!(replies(from_worker, to_server, &receipts));
    tokio::select! {
        // A worker that has hung up may still have a verdict kept back.
        _ = deliveries => replies.await,
        outcome = &mut replies => outcome,
    }
}

async fn deliveries(
    from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    receipts: &Receipts,
) -> io::Result<()> {
    let mut from = BufReader::new(from);
    while let Some(frame) = Frame::read(&mut from).await? {
        if let Some(ack) = frame.word(3).and_then(AckSubject::parse) {
            receipts.note(ack.stream_sequence, ack.attempt, Event::Delivered);
        }
        to.write_all(&frame.bytes).await?;
    }
    to.shutdown().await
}

async fn replies(from: OwnedReadHalf, to: OwnedWriteHalf, receipts: &Receipts) -> io::Result<()> {
    let (mut from, to) = (BufReader::new(from), Arc::new(Mutex::new(to)));
    let mut kept_back = JoinSet::new();
    while let Ok(Some(frame)) = Frame::read(&mut from).await {
        let ack =
            frame.word(1).and_then(AckSubject::parse).map(|ack| (ack.stream_sequence, ack.attempt));
        let reply = ack.zip(
            frame.body.and_then(|body| Reply::parse(&frame.bytes[body..frame.bytes.len() - 2])),
        );
        match reply {
            Some(((sequence, 1), Reply::Progress)) if receipts.is_held(sequence, 1) => {
                receipts.note(sequence, 1, Event::HeartbeatDropped);
            }
            Some(((sequence, 1), reply)) if receipts.is_held(sequence, 1) => {
                receipts.note(sequence, 1, Event::Held);
                let (receipts, to) = (receipts.clone(), Arc::clone(&to));
                kept_back.spawn(async move {
                    receipts.released(sequence).await;
                    let sent = to.lock().await.write_all(&frame.bytes).await;
                    receipts.note(sequence, 1, reply.into());
                    sent
                });
            }
            _ => {
                reply.into_iter().for_each(|((sequence, attempt), it)| {
                    receipts.note(sequence, attempt, it.into())
                });
                to.lock().await.write_all(&frame.bytes).await?;
            }
        }
    }
    kept_back.join_all().await.into_iter().collect()
}

/// One operation of the NATS protocol.
struct Frame {
    bytes: Vec<u8>,
    line: String,
    /// Where the payload starts, after any headers, if this is a message.
    body: Option<usize>,
}

impl Frame {
    async fn read(from: &mut BufReader<OwnedReadHalf>) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        let start = (&mut *from).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await?;
        let line = String::from_utf8_lossy(&bytes).into_owned();
        let Some((headers, total)) = sizes(&line) else {
            return Ok((start > 0).then_some(Self { bytes, line, body: None }));
        };
        bytes.resize(start + total + 2, 0);
        from.read_exact(&mut bytes[start..]).await?;
        Ok(Some(Self { bytes, line, body: Some(start + headers) }))
    }

    /// A word of a message's control line.
    fn word(&self, index: usize) -> Option<&str> {
        self.body.and(self.line.split_whitespace().nth(index))
    }
}

/// The bytes of headers, and of headers and payload together, that follow a control line.
fn sizes(line: &str) -> Option<(usize, usize)> {
    let mut words = line.split_whitespace();
    let operation = words.next()?.to_ascii_uppercase();
    let total = words.next_back()?.parse().ok().filter(|total| *total <= LARGEST_MESSAGE)?;
    match operation.as_str() {
        "PUB" | "MSG" => Some((0, total)),
        "HPUB" | "HMSG" => {
            Some((words.next_back()?.parse().ok().filter(|it| *it <= total)?, total))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_well_formed_message_has_a_body() {
        for (line, sizes) in [
            ("pub a 4\r\n", Some((0, 4))),
            ("HPUB a reply\t12  16\r\n", Some((12, 16))),
            ("HMSG a 1 17 16\r\n", None),
            ("MSG a 1 99999999999\r\n", None),
            ("SUB a 1\r\n", None),
            ("\r\n", None),
        ] {
            assert_eq!(super::sizes(line), sizes, "{line:?}");
        }
    }
}

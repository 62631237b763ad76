//! A TCP proxy that makes loopback as slow as a network.
//!
//! Each direction has a thread that stamps what it reads and one that sleeps until a chunk is
//! due. Any number of chunks can be under way, so the delay costs latency and no bandwidth.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The most bytes under way in one direction, so that a peer that stops reading holds the other back.
const WINDOW: usize = 32 << 20;

/// Adds a round trip to every connection made through it. Dropping it closes them all.
///
/// A [`Sandbox`](crate::Sandbox) advertises no other address. In front of any other cluster, tell
/// the client to ignore discovered servers.
#[derive(Debug)]
pub struct DelayProxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Shared {
    closed: AtomicBool,
    open: Mutex<HashMap<usize, Arc<[TcpStream; 2]>>>,
}

impl DelayProxy {
    /// Listens on a free loopback port and forwards to `target`, half of `round_trip` each way.
    pub fn start(target: SocketAddr, round_trip: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let shared = Arc::<Shared>::default();
        let state = Arc::clone(&shared);
        let acceptor = thread::Builder::new().name("delay-proxy".into()).spawn(move || {
            for (id, client) in listener.incoming().enumerate() {
                if state.closed.load(Ordering::SeqCst) {
                    return;
                }
                let Ok(client) = client else {
                    // Out of file descriptors, most likely: do not spin.
                    thread::sleep(Duration::from_millis(10));
                    continue;
                };
                let state = Arc::clone(&state);
                // On any failure the client sees its connection close, as the target's would.
                let _ = thread::Builder::new()
                    .spawn(move || state.relay(id, client, target, round_trip / 2));
            }
        })?;
        Ok(Self { address, shared, acceptor: Some(acceptor) })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The `nats://` URL for clients.
    pub fn url(&self) -> String {
        format!("nats://{}", self.address)
    }
}

impl Drop for DelayProxy {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        self.shared.with_open(|open| open.values().for_each(|pair| close(pair)));
        // Only a connection wakes the thread in `accept`.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

impl Shared {
    fn with_open<T>(
        &self,
        change: impl FnOnce(&mut HashMap<usize, Arc<[TcpStream; 2]>>) -> T,
    ) -> T {
        change(&mut self.open.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn relay(
        &self,
        id: usize,
        client: TcpStream,
        target: SocketAddr,
        delay: Duration,
    ) -> io::Result<()> {
        let pair = Arc::new([client, TcpStream::connect(target)?]);
        pair.iter().try_for_each(|socket| socket.set_nodelay(true))?;
        self.with_open(|open| open.insert(id, Arc::clone(&pair)));
        if !self.closed.load(Ordering::SeqCst) {
            let [client, server] = &*pair;
            let direction = |from, to| forward(from, to, delay).unwrap_or_else(|_| close(&pair));
            thread::scope(|scope| {
                if thread::Builder::new().spawn_scoped(scope, || direction(client, server)).is_ok()
                {
                    direction(server, client);
                }
            });
        }
        self.with_open(|open| open.remove(&id));
        Ok(())
    }
}

fn close(pair: &[TcpStream; 2]) {
    for socket in pair {
        let _ = socket.shutdown(Shutdown::Both);
    }
}

/// Copies one direction until it ends, each chunk `delay` after it arrived.
fn forward(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
    let under_way = &AtomicUsize::new(0);
    thread::scope(|scope| {
        let reader = thread::Builder::new().spawn_scoped(scope, move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let length = match from.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => return,
                    Ok(length) => length,
                };
                under_way.fetch_add(length, Ordering::SeqCst);
                let _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
                while under_way.load(Ordering::SeqCst) > WINDOW {
                    thread::park();
                }
            }
        })?;
        // Linux lets a sleep run 50 µs over unless told otherwise.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
        let mut outcome = Ok(());
        for (due, chunk) in chunks {
            if outcome.is_ok() {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                outcome = to.write_all(&chunk).inspect_err(|_| drop(from.shutdown(Shutdown::Read)));
            }
            if under_way.fetch_sub(chunk.len(), Ordering::SeqCst) > WINDOW {
                reader.thread().unpark();
            }
        }
        outcome.and_then(|()| to.shutdown(Shutdown::Write))
    })
}

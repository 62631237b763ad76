use ackwise_sandbox::{DelayProxy, testing};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

/// A connection through a proxy to a peer that sends everything back.
fn echo(round_trip: Duration) -> (DelayProxy, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = DelayProxy::start(listener.local_addr().unwrap(), round_trip).unwrap();
    thread::spawn(move || listener.accept().and_then(|(peer, _)| io::copy(&mut &peer, &mut &peer)));
    let socket = TcpStream::connect(proxy.address()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    (proxy, socket)
}

#[test]
fn the_delay_costs_latency_and_neither_bytes_nor_bandwidth() {
    let round_trip = Duration::from_millis(600);
    let (_proxy, mut socket) = echo(round_trip);
    // More than the proxy holds at once, in some 600 chunks: one at a time would take three minutes.
    let sent = (0..=250).collect::<Vec<u8>>().repeat(160_000);
    let (mut writer, mut received, started) =
        (socket.try_clone().unwrap(), vec![0], Instant::now());
    thread::scope(|scope| {
        scope.spawn(|| {
            writer.write_all(&sent).and_then(|()| writer.shutdown(Shutdown::Write)).unwrap()
        });
        socket.read_exact(&mut received).unwrap();
        assert!(started.elapsed() >= round_trip);
        socket.read_to_end(&mut received).unwrap();
    });
    assert!(received == sent);
    assert!(started.elapsed() < Duration::from_secs(90));
}

#[test]
fn dropping_it_closes_its_connections() {
    let (proxy, mut socket) = echo(Duration::ZERO);
    socket.write_all(b"x").and_then(|()| socket.read_exact(&mut [0])).unwrap();
    drop(proxy);
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}

#[tokio::test]
async fn a_request_to_a_delayed_server_takes_the_round_trip() {
    let (server, round_trip) = (testing::server(), Duration::from_millis(50));
    let proxies = server.delayed(round_trip).unwrap();
    let mut context =
        async_nats::jetstream::new(async_nats::connect(proxies[0].url()).await.unwrap());
    context.set_timeout(Duration::from_secs(60));
    let started = Instant::now();
    context.query_account().await.unwrap();
    assert!(started.elapsed() >= round_trip);
}

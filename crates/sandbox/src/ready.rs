//! Telling when JetStream really works.

use crate::Node;
use serde_json::{Value, json};
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

const PROBE_STREAM: &str = "ACKWISE_SANDBOX_PROBE";

/// The server listens for clients only once it has loaded its streams.
pub(crate) fn greets(node: &Node) -> bool {
    TcpStream::connect(node.address()).is_ok()
}

/// Whether all these nodes are healthy and follow one leader, which finds them all current.
pub(crate) fn agree_on_a_leader(nodes: &[&Node]) -> bool {
    let meta = |node: &Node| {
        node.monitor("/healthz").ok()?;
        let mut page: Value = serde_json::from_str(&node.monitor("/jsz").ok()?).ok()?;
        Some(page.get_mut("meta_cluster")?.take())
    };
    let Some(views) = nodes.iter().map(|node| meta(node)).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let leads = |(node, view): &(&&Node, &Value)| view["leader"] == node.name();
    let Some((leader, view)) = nodes.iter().zip(&views).find(leads) else { return false };
    let current = |name: &str| {
        let mut replicas = view["replicas"].as_array().into_iter().flatten();
        replicas.any(|replica| replica["name"] == name && replica["current"] == true)
    };
    views.iter().all(|view| view["leader"] == leader.name())
        && nodes.iter().all(|node| node.name() == leader.name() || current(node.name()))
}

/// A new leader refuses replicated streams until it has heard what its peers can store, and no
/// monitoring page says when that is. So make one, and delete it. Behind a login or TLS this
/// cannot be tried, and passes.
pub(crate) fn places_replicas(node: &Node, replicas: usize) -> io::Result<bool> {
    let socket = TcpStream::connect(node.address())?;
    socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    let mut lines = BufReader::new(&socket).lines();
    let info = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let info: Value = serde_json::from_str(info.trim_start_matches("INFO"))?;
    if info["auth_required"] == true || info["tls_required"] == true {
        return Ok(true);
    }
    (&socket).write_all(b"CONNECT {\"verbose\":false}\r\nSUB _INBOX.probe 1\r\n")?;
    let mut request = |action: &str, body: &str| -> io::Result<Value> {
        let subject = format!("$JS.API.STREAM.{action}.{PROBE_STREAM}");
        (&socket).write_all(
            format!("PUB {subject} _INBOX.probe {}\r\n{body}\r\n", body.len()).as_bytes(),
        )?;
        let reply = lines.find(|line| line.as_ref().map_or(true, |line| line.starts_with('{')));
        Ok(serde_json::from_str(&reply.ok_or(io::ErrorKind::UnexpectedEof)??)?)
    };
    let config = json!({ "name": PROBE_STREAM, "num_replicas": replicas });
    match request("CREATE", &config.to_string())?["error"]["err_code"].as_u64() {
        None => Ok(request("DELETE", "")?["success"] == true),
        // No peers, or no leader. Any other refusal comes from the caller's own limits.
        Some(code) => Ok(![10005, 10008, 10023].contains(&code)),
    }
}

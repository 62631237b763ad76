//! Loopback ports that nobody else can take.

use socket2::{Domain, Socket, Type};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

/// A port held by a socket that is bound but never listens. The kernel hands it to nobody else,
/// yet a server that names it can listen there, and can again after a restart.
#[derive(Debug)]
pub(crate) struct Port {
    address: SocketAddr,
    _holder: Socket,
}

impl Port {
    pub(crate) fn reserve() -> io::Result<Self> {
        let holder = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        holder.set_reuse_address(true)?;
        // The BSDs share a port only between a wildcard and a specific address.
        let host =
            if cfg!(target_os = "linux") { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        holder.bind(&SocketAddr::from((host, 0)).into())?;
        let bound = holder.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self { address: (Ipv4Addr::LOCALHOST, bound.port()).into(), _holder: holder })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }
}

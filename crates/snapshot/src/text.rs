//! Text files as people save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a text file of at most `limit_mib` MiB.
pub fn read_file(path: &Path, limit_mib: u64) -> io::Result<String> {
    read(File::open(path)?, limit_mib)
}

/// Reads at most `limit_mib` MiB of UTF-8, or of whatever a byte-order mark announces.
pub fn read(source: impl Read, limit_mib: u64) -> io::Result<String> {
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    if source.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let message = format!("larger than the limit of {limit_mib} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

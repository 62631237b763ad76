//! Pipelined, confirmed and deduplicated publishing to NATS JetStream.

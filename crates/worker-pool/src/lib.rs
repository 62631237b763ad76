//! A NATS JetStream worker pool with heartbeats, paced retries and dead letters.

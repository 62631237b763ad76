//! Dead letters for NATS JetStream: park, list, replay and purge.

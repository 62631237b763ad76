//! Throwaway NATS servers and clusters on loopback.

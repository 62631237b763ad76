//! The request to stop.

pub(crate) use ackwise_worker_pool::stop_requested;
